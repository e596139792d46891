//! The symbols that stand for the open sizes of the parameters.
//!
//! Lowering finds out which of them the graph forces to be equal, or to be a number. The function is then lowered
//! again with those sizes made one, so that the program has no more symbols than it needs.

use crate::{LoweringOptions, Options};
use hlo::{Builder, Dim, Symbol};
use ir::{DYNAMIC, Map};
use itertools::Itertools;

#[derive(Clone, Copy)]
enum Binding {
    Number(i64),
    /// An earlier symbol.
    Same(usize),
}

/// What the user knows a parameter as.
struct Argument {
    /// What its symbols are named after.
    name: String,
    /// A noun phrase, for messages.
    description: String,
    /// Whether `--input` can give its sizes, under `name`.
    is_input: bool,
}

impl Argument {
    /// A TPU program's parameters have no names of the user's, so they go by what the host passes for them.
    fn new(index: usize, name: &str, options: &Options) -> Self {
        let Some(source) = options.sources.get(index).filter(|_| options.is_for_tpu()) else {
            return Self { name: name.to_owned(), description: format!("the input '{name}'"), is_input: true };
        };
        let input = source.input_name();
        Self {
            is_input: input.is_some(),
            name: input.unwrap_or_else(|| name.to_owned()),
            description: source.to_string(),
        }
    }

    fn size_name<'a>(&self, axis: usize, options: &'a LoweringOptions) -> Option<&'a str> {
        if self.is_input { options.size_name(&self.name, axis) } else { None }
    }
}

/// What is known of the symbols, from one lowering of a function to the next.
#[derive(Default)]
pub struct Symbols {
    /// In the order in which the parameters have them.
    all: Vec<(Symbol, Option<Binding>)>,
    by_name: Map<String, usize>,
    by_place: Map<(usize, usize), usize>,
}

impl Symbols {
    /// The sizes of a parameter, with a symbol for each that `declared` leaves open.
    pub fn dims(&mut self, b: &Builder, parameter: usize, name: &str, declared: &[i64], options: &Options) -> Vec<Dim> {
        let mut dims = vec![];
        for (axis, &size) in declared.iter().enumerate() {
            if size != DYNAMIC {
                dims.push(size.into());
                continue;
            }
            if !self.by_place.contains_key(&(parameter, axis)) {
                let argument = Argument::new(parameter, name, options);
                let index = self.declare(&argument, declared, axis, &options.chosen);
                self.by_place.insert((parameter, axis), index);
            }
            dims.push(match self.resolve(self.by_place[&(parameter, axis)]) {
                Binding::Number(number) => number.into(),
                Binding::Same(index) => Dim::of_symbol(b, self.all[index].0.clone()),
            });
        }
        dims
    }

    fn declare(&mut self, argument: &Argument, declared: &[i64], axis: usize, options: &LoweringOptions) -> usize {
        let (index, name) = (self.all.len(), argument.size_name(axis, options));
        if let Some(name) = name
            && let first = *self.by_name.entry(name.to_owned()).or_insert(index)
            && first != index
        {
            return first;
        }
        let example = declared.iter().enumerate().map(|(own, &size)| match size {
            DYNAMIC if own == axis => "N".to_owned(),
            DYNAMIC => "?".to_owned(),
            _ => size.to_string(),
        });
        let input = &argument.name;
        let flag = format!("--input '{input}=[{}]'", example.format(","));
        let symbol = Symbol {
            index,
            name: name.map_or_else(|| format!("{input}.shape[{axis}]"), String::from),
            source: format!("axis {axis} of {}", argument.description),
            remedy: if argument.is_input { Some(flag) } else { None },
            least: if options.allows_empty { 0 } else { 1 },
        };
        self.all.push((symbol, None));
        index
    }

    /// A number, or a symbol that is bound to nothing.
    fn resolve(&self, mut index: usize) -> Binding {
        loop {
            match self.all[index].1 {
                None => return Binding::Same(index),
                Some(Binding::Same(earlier)) => index = earlier,
                Some(number) => return number,
            }
        }
    }

    /// Takes in what a lowering has found, and says whether any of it is new.
    pub fn learn(&mut self, b: &Builder) -> bool {
        let mut is_new = false;
        for (symbol, value) in b.forced_symbols() {
            let value = match (value.number(), value.as_symbol()) {
                (Some(number @ 1..), _) => Binding::Number(number),
                (_, Some(other)) => self.resolve(other.index),
                _ => continue,
            };
            let (index, binding) = match (self.resolve(symbol.index), value) {
                (Binding::Same(a), Binding::Same(b)) if a != b => (a.max(b), Binding::Same(a.min(b))),
                (Binding::Same(index), number @ Binding::Number(_))
                | (number @ Binding::Number(_), Binding::Same(index)) => (index, number),
                _ => continue,
            };
            self.all[index].1 = Some(binding);
            is_new = true;
        }
        is_new
    }
}
