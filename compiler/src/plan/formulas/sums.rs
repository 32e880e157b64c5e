//! Other ways to write a whole sum: multiplied out, and with common factors taken out.

use super::forms::{Form, FormId, Forms, Links, Scale, Term};

const MOST_TERMS: usize = 12;

/// Of a form's terms, those like `(I - A) * M`, each with its M.
///
/// As written, that is accurate even where the difference is small, which is the point of Joseph's form. With the product
/// distributed, it loses the digits by which it is smaller than M. A single difference with an inverse in it has lost
/// those already, and a thin M has too few numbers for all to cancel.
pub fn delicate(forms: &mut Forms, id: FormId) -> Vec<(FormId, Term)> {
    let terms = forms.terms(id);
    let plain = |term: Term| {
        let (links, shape) = (forms.links(term.form), forms[term.form].shape);
        let sums: Links =
            links.iter().copied().filter(|&link| has_identity(forms, link) && link != term.form).collect();
        let has_inverse =
            |term: &Term| forms.links(term.form).iter().any(|&link| matches!(forms[link].form, Form::Inverse(..)));
        let is_inexact = matches!(sums[..], [only] if forms.terms(only).iter().any(has_inverse));
        (4 * shape.rows.min(shape.cols) >= forms[*sums.first()?].shape.rows && !is_inexact).then_some(())?;
        let own = |&link: &FormId| {
            let identity =
                forms.terms(link).into_iter().find(|term| matches!(forms[term.form].form, Form::Identity(..)));
            identity.unwrap_or(Term { form: link, scale: Scale::default() })
        };
        let parts: Vec<Term> = links.iter().map(own).collect();
        let form = forms.chain(&parts.iter().map(|part| part.form).collect::<Links>());
        Some((term.form, Term { form, scale: parts.iter().fold(term.scale, |scale, part| scale.times(&part.scale)) }))
    };
    terms.into_iter().filter_map(plain).collect()
}

/// The same form, in which the sums of these terms are not distributed over.
pub fn with_closed_sums(forms: &mut Forms, id: FormId, delicate: &[(FormId, Term)]) -> FormId {
    let mut terms = forms.terms(id);
    for term in terms.iter_mut().filter(|term| delicate.iter().any(|own| own.0 == term.form)) {
        let links = forms.links(term.form);
        let close = |link: FormId| if has_identity(forms, link) { forms.closed(link) } else { link };
        let links: Links = links.into_iter().map(close).collect();
        term.form = forms.chain(&links);
    }
    forms.sum(terms)
}

/// A form with its products of several sums multiplied out, where those cannot cancel or are [`delicate`].
///
/// Centred sums cannot cancel against each other, but they can against a further factor with large means.
pub fn multiplied_out(forms: &mut Forms, id: FormId, delicate: &[(FormId, Term)]) -> Option<FormId> {
    if let Form::Diagonal(square) = forms[id].form {
        return multiplied_out(forms, square, &[]).map(|same| forms.diagonal(same));
    }
    let (mut all, written) = (Vec::new(), forms.terms(id));
    for term in &written {
        let links = forms.links(term.form);
        let sums: Links = links.iter().copied().filter(|&link| matches!(forms[link].form, Form::Sum(_))).collect();
        let is_guarded = delicate.iter().any(|own| own.0 == term.form);
        let is_harmless = |&link: &FormId| {
            is_centred(forms, link)
                || matches!(forms[link].form, Form::Scaling(..))
                || forms[link].structure.lower && forms[link].structure.upper
        };
        if sums.len() < 2
            || !(links.iter().all(is_harmless) || is_guarded && sums.iter().all(|&sum| has_identity(forms, sum)))
        {
            all.push(term.clone());
            continue;
        }
        let mut products =
            vec![Term { form: forms.identity(forms[term.form].shape.rows, forms[id].shape.element), ..term.clone() }];
        for link in links {
            let choices = forms.terms(link);
            let pairs = products.iter().flat_map(|product| choices.iter().map(move |choice| (product, choice)));
            products = pairs
                .map(|(a, b)| Term { form: forms.chain(&[a.form, b.form]), scale: a.scale.times(&b.scale) })
                .collect();
            (all.len() + products.len() <= MOST_TERMS).then_some(())?;
        }
        all.extend(products);
    }
    (all.len() > written.len()).then(|| forms.sum(all))
}

fn has_identity(forms: &Forms, sum: FormId) -> bool {
    forms.terms(sum).iter().filter(|term| matches!(forms[term.form].form, Form::Identity(..))).count() == 1
        && !is_centred(forms, sum)
}

/// Whether it is a sparse matrix less a row, whose terms cannot cancel.
fn is_centred(forms: &Forms, sum: FormId) -> bool {
    let has_ones = |term: &Term| forms.links(term.form).iter().any(|&link| matches!(forms[link].form, Form::Ones(..)));
    matches!(&forms.terms(sum)[..], [_, second] if has_ones(second))
}

/// A sum in which the terms with the most common first or last links are one product.
pub fn with_common_factors(forms: &mut Forms, id: FormId) -> Option<FormId> {
    let terms = forms.terms(id);
    let links_of = |forms: &Forms, term: &Term, from_end: bool| {
        let links = forms.links(term.form);
        if from_end { links.into_iter().rev().collect() } else { links }
    };
    // Sparse entries that cancel would become zeros, which win against a nan in the common factor.
    let group = |from_end: bool, lead: FormId| -> Vec<usize> {
        let belongs = |links: Links| {
            links.len() > 1 && links[0] == lead && links[1..].iter().any(|&link| !forms[link].shape.sparse)
        };
        (0..terms.len()).filter(|&position| belongs(links_of(forms, &terms[position], from_end))).collect()
    };
    let leads = [true, false].into_iter().flat_map(|from_end| terms.iter().map(move |term| (from_end, term)));
    let groups = leads.map(|(from_end, term)| (from_end, group(from_end, links_of(forms, term, from_end)[0])));
    let (from_end, members) = groups.max_by_key(|group| group.1.len()).filter(|group| group.1.len() > 1)?;

    let chains: Vec<Links> = members.iter().map(|&member| links_of(forms, &terms[member], from_end)).collect();
    let is_common = |&length: &usize| {
        chains.iter().all(|links| {
            links.get(length) == chains[0].get(length)
                && links.iter().skip(length + 1).any(|&link| !forms[link].shape.sparse)
        })
    };
    let common = (0..chains[0].len()).take_while(is_common).count();
    let in_order = |forms: &mut Forms, links: &[FormId]| {
        forms.chain(&if from_end { links.iter().rev().copied().collect() } else { Links::from(links) })
    };
    let rest =
        |(&member, links): (&usize, &Links)| Term { form: in_order(forms, &links[common..]), ..terms[member].clone() };
    let rests: Vec<Term> = members.iter().zip(&chains).map(rest).collect();
    let rests = forms.sum(rests);
    let links = [&chains[0][..common], &[forms.closed(rests)]].concat();
    let joined = Term { form: in_order(forms, &links), scale: Default::default() };
    let others =
        terms.iter().enumerate().filter(|(position, _)| !members.contains(position)).map(|(_, term)| term.clone());
    let shorter = forms.sum([joined].into_iter().chain(others).collect::<Vec<_>>());
    Some(with_common_factors(forms, shorter).unwrap_or(shorter))
}
