//! Other ways to write a whole sum: multiplied out, and with common factors taken out.

use super::forms::{Form, FormId, Forms, Links, Term};

const MOST_TERMS: usize = 12;

/// A form with its products of several sums multiplied out, and the terms that may cancel against the others.
///
/// `(I - A) * M * (I - B)` as written is accurate even where both differences are small. Multiplied out, it then loses
/// the digits by which it is smaller than M.
pub fn multiplied_out(forms: &mut Forms, id: FormId) -> Option<(FormId, Vec<Term>)> {
    let (mut all, mut doubtful, mut has_changed) = (Vec::new(), Vec::new(), false);
    for term in forms.terms(id) {
        let links = forms.links(term.form);
        let sums: Links = links.iter().copied().filter(|&link| matches!(forms[link].form, Form::Sum(_))).collect();
        let count_of = |test: fn(&Forms, FormId) -> bool| sums.iter().filter(|&&sum| test(forms, sum)).count();
        let (centred, near_identity) = (count_of(is_centred), count_of(has_identity));
        if sums.len() < 2 || centred + near_identity < sums.len() || centred > 0 && near_identity > 0 {
            all.push(term);
            continue;
        }
        let start = forms.identity(forms[term.form].shape.rows, forms[id].shape.element);
        let (mut products, mut plain) = (vec![Term { form: start, ..term.clone() }], Term { form: start, ..term });
        for link in links {
            let choices = forms.terms(link);
            let mut times =
                |a: &Term, b: &Term| Term { form: forms.chain(&[a.form, b.form]), scale: a.scale.times(&b.scale) };
            let pairs = products.iter().flat_map(|product| choices.iter().map(move |choice| (product, choice)));
            products = pairs.map(|(product, choice)| times(product, choice)).collect();
            (all.len() + products.len() <= MOST_TERMS).then_some(())?;
            let own = choices
                .iter()
                .find(|choice| matches!(forms[choice.form].form, Form::Identity(..)))
                .unwrap_or(&choices[0]);
            plain = Term { form: forms.chain(&[plain.form, own.form]), scale: plain.scale.times(&own.scale) };
        }
        all.extend(products);
        doubtful.extend((near_identity > 0).then_some(plain));
        has_changed = true;
    }
    has_changed.then(|| (forms.sum(all), doubtful))
}

fn has_identity(forms: &Forms, sum: FormId) -> bool {
    forms.terms(sum).iter().filter(|term| matches!(forms[term.form].form, Form::Identity(..))).count() == 1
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
