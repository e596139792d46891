//! Runs a module's functions and regions on the builder, inlining each call.

use std::cell::{Cell, RefCell};

use hlo::{Annotation, Builder, Dim, Element, Id, Mark, Shape, Value};
use ir::Map;
use itertools::Itertools;

use super::{AVOID_IN_JAX, corrupt, instructions};
use crate::fault::{Result, refuse, require};
use crate::node::Node;
use hlo::vhlo::{Attribute, Module, stem};
use mlir_bytecode::{Op, Region};

const DEEPEST: usize = 200;
/// Calls that nest and repeat expand exponentially.
const MOST_OPS: usize = 1 << 22;

pub struct Replay<'m, 'a> {
    pub module: &'m Module<'m>,
    pub node: Node<'a>,
    functions: Map<&'m str, &'m Region<'m>>,
    /// The terms of each sum of vectors, which may be the limit of a slice.
    sums: RefCell<Map<Id, Vec<Value<'a>>>>,
    depth: Cell<usize>,
    ops_done: Cell<usize>,
}

/// The values of a region so far, within those of the regions around it.
pub struct Scope<'s, 'a> {
    outer: Option<&'s Scope<'s, 'a>>,
    first: usize,
    values: Vec<Value<'a>>,
}

/// An op with its operands.
pub struct Step<'s, 'm, 'a> {
    pub replay: &'s Replay<'m, 'a>,
    pub b: &'a Builder,
    pub op: &'m Op<'m>,
    pub operands: Vec<Value<'a>>,
    scope: &'s Scope<'s, 'a>,
}

impl<'m, 'a> Replay<'m, 'a> {
    pub fn new(module: &'m Module<'m>, node: Node<'a>) -> Self {
        let functions = module.functions().collect();
        Self { module, node, functions, sums: RefCell::default(), depth: 0.into(), ops_done: 0.into() }
    }

    pub fn call(&self, name: &str, arguments: &[Value<'a>]) -> Result<Vec<Value<'a>>> {
        self.run(self.functions.get(name).ok_or_else(corrupt)?, arguments, None)
    }

    /// The element type of a function's first parameter.
    pub fn first_parameter(&self, name: &str) -> Option<Element> {
        Some(self.module.tensor_type(*self.functions.get(name)?.argument_types.first()?)?.element)
    }

    fn run(
        &self,
        region: &'m Region<'m>,
        arguments: &[Value<'a>],
        outer: Option<&Scope<'_, 'a>>,
    ) -> Result<Vec<Value<'a>>> {
        let (wanted, given) = (region.argument_types.len(), arguments.len());
        require!(wanted == given, "passes {given} values to a StableHLO function that takes {wanted}");
        region.argument_types.iter().zip(arguments).try_for_each(|(&ty, &argument)| self.check(ty, argument))?;
        self.ops_done.set(self.ops_done.get() + region.ops.len());
        let within_limits = self.depth.get() < DEEPEST && self.ops_done.get() <= MOST_OPS;
        require!(
            within_limits,
            "holds StableHLO whose calls nest over {DEEPEST} deep, or expand to over {MOST_OPS} ops";
            "use loops in place of repeated or nested calls"
        );

        self.depth.set(self.depth.get() + 1);
        let mut scope = Scope { outer, first: region.first, values: arguments.to_vec() };
        for op in &region.ops {
            let operands =
                op.operands.iter().map(|&number| scope.get(number)).collect::<Option<_>>().ok_or_else(corrupt)?;
            if stem(op) == "return" {
                self.depth.set(self.depth.get() - 1);
                return Ok(operands);
            }
            let step = Step { replay: self, b: self.node.b, op, operands, scope: &scope };
            let start = step.b.mark();
            let mut results = instructions::build(&step)?;
            if step.b.has_open_sizes() {
                for result in &mut results {
                    *result = result.folded();
                }
            }
            step.keep_frontend_attributes(start);
            if stem(op) == "add" && results[0].rank() == 1 {
                self.sums.borrow_mut().insert(results[0].id(), step.operands);
            }
            match self.node.b.take_error() {
                Err(hlo::Error::Invalid(cause)) => {
                    refuse!("holds a stablehlo.{} that is invalid for these shapes: {cause}", stem(op))
                }
                other => other?,
            }
            if results.len() != op.result_types.len() {
                break;
            }
            if op.dialect == "vhlo" {
                for (&ty, &result) in op.result_types.iter().zip(&results) {
                    self.check(ty, result)?;
                }
            }
            scope.values.extend(results);
        }
        Err(corrupt())
    }

    /// Fails if a value contradicts what the module declares for it.
    fn check(&self, ty: usize, value: Value) -> Result<()> {
        let Some(declared) = self.module.tensor_type(ty) else {
            refuse!("holds StableHLO with a token, a tuple or an element type that is not supported"; AVOID_IN_JAX)
        };
        let sizes_fit = declared
            .dims
            .iter()
            .zip(value.dims())
            .all(|(&declared, &size)| declared < 0 || self.node.b.equal(size, declared));
        let fits = declared.element == value.element() && declared.rank() == value.rank() && sizes_fit;
        let sizes =
            || declared.dims.iter().map(|&size| if size < 0 { "?x".to_owned() } else { format!("{size}x") }).join("");
        require!(
            fits,
            "holds StableHLO that needs a tensor<{}{}> where it gets a {}",
            sizes(),
            declared.element,
            value.shape()
        );
        Ok(())
    }
}

impl<'a> Scope<'_, 'a> {
    fn get(&self, number: usize) -> Option<Value<'a>> {
        match number.checked_sub(self.first) {
            Some(index) => self.values.get(index).copied(),
            None => self.outer?.get(number),
        }
    }
}

impl<'m, 'a> Step<'_, 'm, 'a> {
    pub fn operand(&self, index: usize) -> Result<Value<'a>> {
        self.operands.get(index).copied().ok_or_else(corrupt)
    }

    /// The value of an operand that is computed from shapes.
    pub fn sizes(&self, index: usize) -> Result<Vec<Dim>> {
        let operand = self.operand(index)?;
        if let Some(literal) = self.replay.node.try_constant(operand) {
            return Ok(literal.ints().into_iter().map(Dim::from).collect());
        }
        match operand.known_sizes() {
            Some(sizes) if !sizes.iter().any(|size| size.depends_on_data()) => Ok(sizes),
            _ => refuse!("holds a stablehlo.{} whose shape depends on run-time data", stem(self.op); AVOID_IN_JAX),
        }
    }

    /// [`Step::sizes`], where only numbers will do.
    pub fn numbers(&self, index: usize) -> Result<Vec<i64>> {
        Ok(Dim::all_static(&self.sizes(index)?)?)
    }

    /// An attribute that lists sizes.
    pub fn dims(&self, name: &str) -> Result<Vec<Dim>> {
        Ok(self.ints(name)?.into_iter().map(Dim::from).collect())
    }

    /// The shape of a result that only its type gives.
    pub fn static_result(&self, index: usize) -> Result<Shape> {
        let declared = self.result_type(index)?;
        Ok(Shape::new(declared.element, &declared.dims))
    }

    /// Puts the op's frontend attributes on the instructions made since `start`.
    fn keep_frontend_attributes(&self, start: Mark) {
        // Those of a custom call are meant for its target, which has been replaced.
        if self.op.dictionary.is_none() || stem(self.op) == "custom_call" {
            return;
        }
        let Some(entries) = self.optional("mhlo.frontend_attributes").and_then(Attribute::entries) else { return };
        let as_text = |[key, value]: [Attribute; 2]| Some((key.text()?.to_owned(), value.text()?.to_owned()));
        let frontend_attributes = entries.into_iter().filter_map(as_text).filter(|(key, _)| !key.is_empty()).collect();
        self.b.annotate_since(start, &Annotation { frontend_attributes, sharding: None });
    }

    /// [`Step::sizes`], for a scalar.
    pub fn size(&self, index: usize) -> Result<Dim> {
        self.sizes(index)?.first().copied().ok_or_else(corrupt)
    }

    /// An entry of a custom call's configuration.
    pub fn setting<T>(&self, name: &str, read: impl FnOnce(Attribute<'m>) -> Option<T>) -> Result<T> {
        let mut configurations = ["mhlo.backend_config", "backend_config"].into_iter();
        configurations.find_map(|key| self.optional(key)?.get(name)).and_then(read).ok_or_else(corrupt)
    }

    /// What was added to one operand to make another.
    pub fn added_to_operand(&self, sum: usize, term: usize) -> Option<Value<'a>> {
        let (sums, term) = (self.replay.sums.borrow(), self.operands.get(term)?.id());
        let terms = sums.get(&self.operands.get(sum)?.id())?;
        terms.iter().position(|value| value.id() == term).map(|position| terms[usize::from(position == 0)])
    }

    pub fn optional(&self, name: &str) -> Option<Attribute<'m>> {
        self.replay.module.attribute_of(self.op, name)
    }

    pub fn attr<T>(&self, name: &str, read: impl FnOnce(Attribute<'m>) -> Option<T>) -> Result<T> {
        self.optional(name).and_then(read).ok_or_else(corrupt)
    }

    pub fn ints(&self, name: &str) -> Result<Vec<i64>> {
        self.attr(name, Attribute::ints)
    }

    /// Empty if this version of the op lacks the attribute. The builder refuses what is out of range.
    pub fn axes(&self, name: &str) -> Result<Vec<usize>> {
        Ok(self.optional(name).map_or(Ok(vec![]), |_| self.ints(name))?.into_iter().map(|axis| axis as usize).collect())
    }

    pub fn axis(&self, name: &str) -> Result<usize> {
        Ok(self.attr(name, Attribute::int)? as usize)
    }

    pub fn result_type(&self, index: usize) -> Result<hlo::TensorType> {
        let declared = self.op.result_types.get(index).ok_or_else(corrupt)?;
        let Some(shape) = self.replay.module.tensor_type(*declared) else {
            refuse!("holds a stablehlo.{} of a type that is not supported", stem(self.op); AVOID_IN_JAX)
        };
        Ok(shape)
    }

    /// Runs one of the op's regions where the builder now is.
    pub fn run(&self, region: usize, arguments: &[Value<'a>]) -> Result<Vec<Value<'a>>> {
        self.replay.run(self.op.regions.get(region).ok_or_else(corrupt)?, arguments, Some(self.scope))
    }

    /// One of the op's regions, as the body of a loop or a branch.
    pub fn region(&self, index: usize, state: &[Value<'a>]) -> Result<hlo::Region<'a>> {
        let region = self.b.region();
        let parameters = || state.iter().map(|value| self.b.parameter(value.shape())).collect_vec();
        let results = region.build(|| self.run(index, &parameters()))?;
        // The second region of a loop is its body.
        let counterparts = if index == 1 { state } else { &[] };
        region.set_results(&region.build(|| Builder::conformed_to(&results, counterparts)));
        Ok(region)
    }

    /// A function of scalars, for a reduction or the like.
    pub fn computation(
        &self,
        parameters: &[Element],
        body: impl FnOnce(&[Value<'a>]) -> Result<Vec<Value<'a>>>,
    ) -> Result<hlo::Region<'a>> {
        let mut outcome = Ok(());
        let region = self.b.computation(parameters, |parameters| match body(parameters) {
            Ok(results) => results,
            Err(fault) => {
                outcome = Err(fault);
                Vec::new()
            }
        });
        outcome?;
        Ok(region)
    }
}
