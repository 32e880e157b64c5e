//! A script's params, and what its caller gives for them.

use marlin_grammar::ast::{Parameter, Statement};

use super::Checker;
use super::call::{Sizes, named_type};
use super::value::Val;
use crate::base::diagnostic::{Diagnostic, Fault, closest, quoted_list};
use crate::base::facts::Facts;
use crate::base::types::Type;
use crate::fault;
use crate::load::params::{self, ParamValue};
use crate::ops::Op;
use crate::program::ValueId;

impl<'a> Checker<'a> {
    fn blame_caller(&mut self, fault: Fault) -> Option<ValueId> {
        self.errors.push(Diagnostic { blames_caller: true, ..self.program.diagnose(fault, self.site, &[]) });
        None
    }

    pub(super) fn refuse_unknown_params(&mut self) {
        let name_of = |statement: &'a Statement| match statement {
            Statement::Param { parameter, .. } => Some(&*parameter.name.text),
            _ => None,
        };
        let declared: Vec<&str> = self.modules.statements(self.sources.script()).iter().filter_map(name_of).collect();
        for (name, _) in self.request.clone().params.iter().filter(|given| !declared.contains(&&*given.0)) {
            let help = match closest(name, declared.iter().copied()) {
                Some(guess) => format!("did you mean `{guess}`?"),
                None if declared.is_empty() => format!("declare it in the script: `param {name} = ...`"),
                None => format!("its params are {}", quoted_list(declared.iter().copied())),
            };
            self.blame_caller(fault!("the script has no param `{name}`").help(help));
        }
    }

    pub(super) fn param(&mut self, parameter: &'a Parameter) {
        let name = &parameter.name;
        let request = self.request.clone();
        let given = request.params.iter().rfind(|given| given.0 == *name.text).map(|given| &given.1);
        // A default that is overridden only tells the type, and must not read a file or draw a number.
        let default = parameter.default.as_ref().map(|default| match given {
            Some(_) => self.in_block(true, |checker| checker.operand(default)).1,
            None => self.operand(default),
        });
        self.enter_site(name.span, &[]);
        let ty = match (&parameter.annotation, &default) {
            (Some(annotation), _) => named_type(&annotation.type_name.text),
            (None, Some(default)) => match self.type_of(default) {
                Some(ty) if named_type(&ty.to_string()).is_some() => Some(ty),
                _ => {
                    let needed = "a param must be an Int, a Float, a Bool, a String or a Matrix";
                    self.mismatch(name.span, default, needed, None);
                    None
                }
            },
            (None, None) => {
                let help = format!("write `param {0}: Int` or `param {0} = 1`", name.text);
                self.fail_here(fault!("the param `{}` needs a type or a default", name.text).help(help));
                None
            }
        };
        let role = || format!("the param `{}`", name.text);
        let value = match (ty, given, default) {
            (None, ..) => Val::Poison,
            (Some(ty), Some(given), _) => {
                let given = self.given_param(&name.text, given, &ty).into();
                self.expect(name.span, &given, &ty, &role).into()
            }
            (_, None, Some(default)) => default,
            (Some(ty), None, None) => {
                if !self.request.allow_unset_params {
                    let example = if ty == Type::Matrix { "FILE" } else { "VALUE" };
                    let help = format!(
                        "give it after the script's name, as `{}={example}`, or from Python in `inputs`",
                        name.text
                    );
                    self.blame_caller(fault!("{} has no default, and was not set", role()).help(help));
                }
                Val::Data(self.new_value(ty, Facts::Unknown))
            }
        };
        let value = self.annotated(parameter, value, name.span, &role, &mut Sizes::new());
        given.into_iter().for_each(|given| self.note_param(&name.text, given, &value));
        self.give_name(name, &value);
        self.bind(&name.text, value, None);
    }

    fn given_param(&mut self, name: &str, given: &ParamValue, ty: &Type) -> Option<ValueId> {
        match given {
            ParamValue::Constant(constant) => Some(self.constant(constant.clone())),
            ParamValue::Input(number, facts) => {
                let input = self.emit(Op::Input(*number), &[], Type::Matrix)?;
                self.program.values[input].facts = facts.clone();
                Some(input)
            }
            ParamValue::Text(text) => match params::parse(name, text, ty) {
                Ok(path) if *ty == Type::Matrix => {
                    let path = self.constant(path);
                    self.emit_call("read", vec![path])
                }
                Ok(constant) => Some(self.constant(constant)),
                Err(fault) => self.blame_caller(fault),
            },
        }
    }
}
