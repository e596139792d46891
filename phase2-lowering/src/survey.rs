//! Finds in one walk every op of a function that must be left to a host.
//!
//! Lowering sees nothing past an op that it refuses. Here the results of such an op become parameters, as they would
//! if a host ran it, and the walk goes on.

use hlo::Shape;
use ir::{Error, Func, Located, Map, Op, Set, SymbolTable, Value};
use tf_dialect::TfType;

use crate::Options;
use crate::entry::{MOST_RETRIES, new_builder};
use crate::symbols::Symbols;
use crate::types::element_of;
use crate::walk::{Item, Walk};

/// The position in the function's block of each op that cannot be lowered, with the cause.
pub fn refusals(symbols: &SymbolTable, func: Func, options: &Options) -> Vec<(usize, Error)> {
    let (mut sizes, mut places, mut retries) = (Symbols::default(), Map::default(), 0);
    loop {
        let b = new_builder(&options.chosen);
        let walk = Walk::new(&b, Some(symbols), options);
        let mut survey = Survey { walk: &walk, sizes: &mut sizes, places: &mut places, missing: Set::default() };
        let found = survey.run(func);
        if retries == MOST_RETRIES || !sizes.learn(&b) {
            return found;
        }
        retries += 1;
    }
}

struct Survey<'a, 'b> {
    walk: &'a Walk<'a>,
    sizes: &'b mut Symbols,
    /// A number for each value that has come from the host, by its id. It keeps its symbols from one walk to the next.
    places: &'b mut Map<usize, usize>,
    /// The values of the host that no parameter can stand for.
    missing: Set<Value<'a>>,
}

impl<'a> Survey<'a, '_> {
    fn run(&mut self, func: Func<'a>) -> Vec<(usize, Error)> {
        if self.walk.options.max_size().is_some() {
            self.walk.watch_bounds();
        }
        func.args().for_each(|argument| self.take_from_host(argument));
        let mut found = Vec::new();
        for (position, op) in func.body().ops_without_terminator().enumerate() {
            let inputs: Vec<Value> = op.operands().chain(op.captured_values()).collect();
            let outcome = match inputs.iter().find(|input| self.missing.contains(input)) {
                Some(&input) => Err(cannot_take(op, input)),
                None => self.walk.try_visit(op),
            };
            if self.walk.exceeded_limit().is_some() {
                break;
            }
            if let Err(error) = outcome {
                found.push((position, error));
                // The host may also have written the variables that the op was given.
                let variables = inputs.into_iter().filter(|input| input.is_resource());
                op.results().chain(variables).for_each(|value| self.take_from_host(value));
            }
        }
        found
    }

    fn take_from_host(&mut self, value: Value<'a>) {
        match self.parameter_for(value) {
            Some(item) => self.walk.bind(value, item),
            None => _ = self.missing.insert(value),
        }
    }

    fn parameter_for(&mut self, value: Value<'a>) -> Option<Item<'a>> {
        let ty = match value.subtypes() {
            &[held] if value.is_resource() && value.def().is_none() => held,
            _ => value.ty(),
        };
        let (element, declared) = (element_of(ty.dtype()).ok()?, ty.shape()?);
        let next = self.places.len();
        let place = *self.places.entry(value.id()).or_insert(next);
        let name = value.loc().node_name().map_or_else(|| format!("arg{place}"), String::from);
        let dims = self.sizes.dims(self.walk.b, place, &name, declared, self.walk.options);
        let parameter = Item::Tensor(self.walk.b.parameter(&Shape::new(element, &dims)));
        self.walk.b.take_error().ok()?;
        Some(if value.is_resource() { Item::Handle(self.walk.new_cell(parameter)) } else { parameter })
    }
}

fn cannot_take(op: Op, input: Value) -> Error {
    match element_of(input.dtype()) {
        Ok(_) => op.error("takes a tensor of unknown rank").help("state its shape with tf.ensure_shape"),
        Err(_) => op.error(format_args!("takes a {} that only the host can hold", input.dtype().name())),
    }
}
