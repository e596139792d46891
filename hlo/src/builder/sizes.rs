//! Sizes that are not numbers: what the program assumes of them, and the instructions that compute them.
//!
//! A symbol is read from the first parameter that has it. The arithmetic on it uses only the instructions that
//! StableHLO's shape refinement folds, so that giving the parameters static types makes the whole program static.

use super::{Builder, Value};
use crate::dim::table::{self, Expression};
use crate::error::ensure;
use crate::program::{MAIN, RegionId};
use crate::{Dim, Dynamic, Element, Error, Id, Op, Origin, Result, Shape, Size, Symbol};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

/// What the builder knows of the sizes that are not numbers.
#[derive(Default)]
pub(super) struct OpenSizes {
    /// The parameter and the axis that each symbol is read from.
    homes: FxHashMap<Dim, (Id, usize)>,
    computed: FxHashMap<(RegionId, Dim), Id>,
    /// Every dynamic instruction takes its shape as a vector, and few shapes differ.
    vectors: FxHashMap<(RegionId, Element, Vec<Dim>), Id>,
    /// The size that each computed value is.
    pub meanings: FxHashMap<Id, Dim>,
    assumptions: Vec<(Claim, Origin)>,
    assumed: FxHashSet<Claim>,
    pub elements: super::size_values::Memo,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Claim {
    Equal(Dim, Dim),
    AtMost(Dim, Dim),
    /// The first is 1, or else equal to the second.
    Broadcasts(Dim, Dim),
}

impl Dim {
    /// The size that a symbol stands for. The program must have a parameter with an axis of just this size.
    pub fn of_symbol(_: &Builder, symbol: Symbol) -> Self {
        Expression::Symbol(symbol).intern()
    }

    /// A size up to `bound` that is yet to be given, in the type of what a branch or a loop gives.
    pub fn pending(_: &Builder, bound: Self) -> Self {
        Expression::Pending(bound).intern()
    }

    /// Whether this is a placeholder for a size that depends on data, of which only a bound is known yet.
    pub fn is_pending(self) -> bool {
        table::lookup(self).is_some_and(|entry| matches!(entry.expression, Expression::Pending(_)))
    }
}

/// Assumptions. One about symbols becomes an assertion. One about data is taken on trust, since a program cannot fail.
impl Builder {
    /// Whether any tensor has a size that is not a number.
    pub fn has_open_sizes(&self) -> bool {
        self.is_open.get()
    }

    /// False if the sizes cannot be equal; otherwise the program assumes that they are.
    #[inline]
    pub fn equal(&self, a: Dim, b: impl Size) -> bool {
        let b = b.dim();
        a == b || !a.known_ne(b) && self.assume(Claim::Equal(a, b))
    }

    /// [`equal`](Self::equal) for each pair of two lists of one length.
    pub fn all_equal(&self, a: &[Dim], b: &[impl Size]) -> bool {
        let pairs = || a.iter().zip(b).map(|(&a, &b)| (a, b.dim()));
        let is_possible = a.len() == b.len() && pairs().all(|(a, b)| a == b || !a.known_ne(b));
        is_possible && pairs().all(|(a, b)| self.equal(a, b))
    }

    /// False if `a` is certain to exceed `b`; otherwise the program assumes that it does not.
    #[inline]
    pub fn at_most(&self, a: impl Size, b: impl Size) -> bool {
        let (a, b) = (a.dim(), b.dim());
        a.known_le(b) || !a.known_ge(b + 1) && self.assume(Claim::AtMost(a, b))
    }

    pub(super) fn assume_broadcasts(&self, own: Dim, target: Dim) {
        self.assume(Claim::Broadcasts(own, target));
    }

    fn assume(&self, claim: Claim) -> bool {
        let (Claim::Equal(a, b) | Claim::AtMost(a, b) | Claim::Broadcasts(a, b)) = claim;
        if a.depends_on_data() || b.depends_on_data() {
            return true;
        }
        let sizes = &mut *self.sizes.borrow_mut();
        if sizes.assumed.insert(claim) {
            sizes.assumptions.push((claim, self.origin.get()));
        }
        true
    }

    /// The symbols that the assumptions force to be a number or another symbol, each with what it must be.
    pub fn forced_symbols(&self) -> Vec<(Symbol, Dim)> {
        let solve = |&(claim, _): &(Claim, Origin)| {
            let Claim::Equal(a, b) = claim else { return None };
            let terms = table::terms(a - b);
            let [rest, last] = match &terms[..] {
                [_, _] => [&terms[0], &terms[1]],
                _ => return None,
            };
            let [symbol] = last.factors[..] else { return None };
            let value = match rest.factors[..] {
                [] if rest.coefficient.checked_rem(last.coefficient) == Some(0) => {
                    -Dim::from(rest.coefficient / last.coefficient)
                }
                [other] if rest.coefficient.checked_neg() == Some(last.coefficient) && other.as_symbol().is_some() => {
                    other
                }
                _ => return None,
            };
            Some((symbol.as_symbol()?, value))
        };
        self.sizes.borrow().assumptions.iter().filter_map(solve).collect()
    }

    /// Notes where the symbols of one of the program's parameters can be read.
    pub(super) fn adopt_symbols(&self, parameter: Value) {
        for (axis, &dim) in parameter.dims().iter().enumerate().filter(|(_, dim)| dim.as_symbol().is_some()) {
            self.sizes.borrow_mut().homes.entry(dim).or_insert((parameter.id, axis));
        }
    }

    /// Opens the program with a check of each parameter's sizes, and of each assumption.
    pub(super) fn assert_assumptions(&self) {
        // Nothing made so far may be reused, because it will come later.
        self.sizes.borrow_mut().computed.clear();
        self.sizes.borrow_mut().vectors.clear();
        self.constants.borrow_mut().clear();
        let (parameters, earlier) = {
            let main = &self.graph.borrow().regions[MAIN];
            (main.parameters.clone(), main.instructions.len())
        };
        self.resume_node(Origin::default());
        for (index, parameter) in parameters.into_iter().map(|id| self.value(id)).enumerate() {
            for (axis, &dim) in parameter.dims().iter().enumerate().filter(|(_, dim)| !dim.is_static()) {
                let (actual, expected) = (self.checked(|| parameter.read_size(axis)), self.size(Element::S64, dim));
                let place = format!("axis {axis} of parameter {index} has size");
                if self.sizes.borrow().homes.get(&dim) != Some(&(parameter.id, axis)) {
                    self.assert(actual.eq(expected), &[actual, expected], &format!("{place} #0, but `{dim}` is #1"));
                } else if dim.known_ge(1) {
                    self.assert(actual.ge(1), &[actual], &format!("{place} #0, but `{dim}` must be at least 1"));
                }
            }
        }
        let assumptions = std::mem::take(&mut self.sizes.borrow_mut().assumptions);
        for (claim, origin) in assumptions {
            self.resume_node(origin);
            let (Claim::Equal(a, b) | Claim::AtMost(a, b) | Claim::Broadcasts(a, b)) = claim;
            let [x, y] = [a, b].map(|dim| self.size(Element::S64, dim));
            let (holds, relation) = match claim {
                Claim::Equal(..) => (x.eq(y), "equal"),
                Claim::AtMost(..) => (x.le(y), "be at most"),
                Claim::Broadcasts(..) => (x.eq(y) | x.eq(1), "be 1 or"),
            };
            let node = {
                let graph = self.graph.borrow();
                let (kind, name) = graph.origin_named(origin);
                format!("{kind} '{name}'")
            };
            self.assert(holds, &[x, y], &format!("{node} needs `{a}` to {relation} `{b}`, but they are #0 and #1"));
        }
        self.graph.borrow_mut().regions[MAIN].instructions.rotate_left(earlier);
    }

    /// `#0` and `#1` in the message stand for the sizes.
    fn assert<'b>(&'b self, holds: Value<'b>, sizes: &[Value<'b>], message: &str) {
        let mut message = message.replace(['{', '}'], "");
        for index in 0..sizes.len() {
            message = message.replace(&format!("#{index}"), &format!("{{{index}}}"));
        }
        let op = Op::Dynamic(Box::new(Dynamic::Assertion(message)));
        self.checked_many(0, || self.push_many(op, &[&[holds], sizes].concat(), &[]));
    }
}

/// Sizes as values.
impl Builder {
    /// The number that a size must be. If it is none, that is an error of the builder's.
    pub fn number(&self, dim: Dim) -> i64 {
        dim.as_static().unwrap_or_else(|error| {
            self.fail(error);
            1
        })
    }

    /// An integer from `least` up, of which nothing else is known. Unlike a program's symbols it may be 0 or less, so it
    /// serves only to find shapes, in a program that is never finished.
    pub fn unknown(&self, least: i64) -> Dim {
        let index = self.sizes.borrow().homes.len();
        let dim = Dim::of_symbol(self, Symbol { index, name: "?".into(), source: String::new(), remedy: None, least });
        self.parameter(&Shape::new(Element::Pred, &[dim]));
        table::entry(dim).range.set((least, i64::MAX));
        dim
    }

    /// A size as a scalar.
    pub fn size(&self, element: Element, dim: impl Size) -> Value<'_> {
        let dim = dim.dim();
        match dim.number() {
            Some(number) => self.scalar(element, number),
            None => self.checked(|| self.computed(dim)).convert(element),
        }
    }

    /// Sizes as a vector.
    pub fn sizes(&self, element: Element, dims: &[Dim]) -> Value<'_> {
        if let Ok(numbers) = Dim::all_static(dims) {
            return self.vector(element, &numbers);
        }
        let key = (self.region.get(), element, dims.to_vec());
        if let Some(&id) = self.sizes.borrow().vectors.get(&key) {
            return self.value(id);
        }
        let vector = self.stack(&dims.iter().map(|&dim| self.size(element, dim)).collect_vec(), 0);
        // A size that could not be computed must fail again for whoever asks next.
        let known = &mut *self.sizes.borrow_mut();
        if dims.iter().all(|&dim| dim.is_static() || known.computed.contains_key(&(key.0, dim))) {
            known.vectors.insert(key, vector.id);
        }
        vector
    }

    /// Whether the values that a size is computed from can be read in the region being built.
    pub fn can_read(&self, dim: Dim) -> bool {
        let graph = self.graph.borrow();
        dim.leaves().into_iter().all(|leaf| match table::entry(leaf).expression {
            Expression::Data { value, .. } => graph.encloses(graph[value].region as usize, self.region.get()),
            Expression::Pending(_) => false,
            _ => true,
        })
    }

    fn computed(&self, dim: Dim) -> Result<Value<'_>> {
        /// Computing a size recurses, and no real size comes near this.
        const DEEPEST: usize = 2000;
        let Some(entry) = table::lookup(dim) else { return Ok(self.size(Element::S64, dim)) };
        let key = (self.region.get(), dim);
        if let Some(&id) = self.sizes.borrow().computed.get(&key) {
            return Ok(self.value(id));
        }
        if entry.depth > DEEPEST {
            return Err(Error::NeedsNumber(dim));
        }
        let value = match entry.expression {
            Expression::Symbol(_) => {
                let (parameter, axis) = self.sizes.borrow().homes.get(&dim).copied().ok_or(Error::NeedsNumber(dim))?;
                self.value(parameter).read_size(axis)?
            }
            Expression::Data { value, position, .. } if self.can_read(dim) => {
                self.value(value).flatten().at(0, position).convert(Element::S64)
            }
            Expression::Data { .. } | Expression::Pending(_) => return Err(Error::NeedsNumber(dim)),
            Expression::Quotient(a, b) => {
                let (x, y) = (self.computed(a)?, self.computed(b.max(1))?);
                if a.known_ge(0) { x / y } else { (x - (x % y + y) % y) / y }
            }
            Expression::Remainder(a, b) => {
                let (x, y) = (self.computed(a)?, self.computed(b.max(1))?);
                if a.known_ge(0) { x % y } else { (x % y + y) % y }
            }
            Expression::Min(a, b) => self.computed(a)?.min(self.computed(b)?),
            Expression::Max(a, b) => self.computed(a)?.max(self.computed(b)?),
            Expression::Common(ref parts) => {
                let mut common = self.computed(parts[0])?;
                for &part in &parts[1..] {
                    common = common.unless(common.eq(1), self.computed(part)?);
                }
                common
            }
            Expression::Sum(ref terms) => {
                let mut products = vec![];
                for term in terms {
                    let mut factors: Vec<Value> =
                        term.factors.iter().map(|&factor| self.computed(factor)).try_collect()?;
                    if term.coefficient != 1 || factors.is_empty() {
                        factors.push(self.scalar(Element::S64, term.coefficient));
                    }
                    products.extend(factors.into_iter().reduce(|product, factor| product * factor));
                }
                products.into_iter().reduce(|sum, product| sum + product).ok_or(Error::NeedsNumber(dim))?
            }
        };
        let sizes = &mut *self.sizes.borrow_mut();
        sizes.computed.insert(key, value.id);
        sizes.meanings.insert(value.id, dim);
        Ok(value)
    }

    /// Appends an instruction whose last operands are vectors of sizes.
    pub(super) fn push_dynamic<'b>(
        &'b self,
        op: Dynamic,
        operands: &[Value<'b>],
        sizes: &[&[Dim]],
        result: &Shape,
    ) -> Result<Value<'b>> {
        let shape = self.intern(result)?;
        let sizes = sizes.iter().map(|dims| self.sizes(Element::S64, dims));
        self.push_interned(Op::Dynamic(Box::new(op)), &operands.iter().copied().chain(sizes).collect_vec(), shape)
    }

    /// Checks a shape that is not static, and gives the one that it is stored in.
    pub(super) fn storage_of(&self, shape: &Shape) -> Result<Shape> {
        self.is_open.set(true);
        for &dim in &shape.dims {
            ensure!(self.at_most(0, dim), "the sizes {:?} are negative or too large", shape.dims);
            if let Some(entry) = table::lookup(dim).filter(|entry| !entry.depends_on_data) {
                let (least, most) = entry.range.get();
                entry.range.set((least.max(0), most));
            }
        }
        let dims = shape.dims.iter().map(|dim| dim.bound().ok_or(Error::Unbounded)).try_collect()?;
        Ok(Shape { element: shape.element, dims })
    }
}

impl Value<'_> {
    fn read_size(self, axis: usize) -> Result<Self> {
        let op = Op::Dynamic(Box::new(Dynamic::SizeOf(axis)));
        Ok(self.b.push(op, &[self], Element::S32, &[])?.convert(Element::S64))
    }

    /// The size that this integer scalar holds, which the caller knows to be from 0 to `most`.
    pub fn as_size_up_to(self, most: Dim) -> Dim {
        self.b.is_open.set(true);
        Expression::Data { value: self.id, position: 0, least: 0, most: Some(most) }.intern()
    }
}
