//! Names values as MLIR does: a region's values are all named before those of the regions nested in it, and sibling
//! regions reuse names.

use ir::{AttrView, Few, Map, Name, Op, Region, Type, Value};

use crate::{Kind, TfOp, Traits};

/// `%stem`, `%stem_7`, `%arg7` or `%7`, followed by `#element` in a group of several results.
#[derive(Clone, Copy)]
struct Label<'s> {
    stem: &'s str,
    number: Option<u32>,
    /// The size of the group.
    count: u32,
    element: u32,
}

#[derive(Clone, Copy, Default)]
pub struct Counters {
    value: u32,
    argument: u32,
    conflict: u32,
    stems: usize,
}

pub struct Names<'a, 's> {
    generic: bool,
    /// By the value's `id`, so that threads can share them.
    labels: Map<usize, Label<'s>>,
    /// The names that were given before this thread took a share of a block.
    outer: Option<&'a Names<'a, 's>>,
    counters: Counters,
    /// The stems that are in use without a number.
    stems: ir::IndexSet<&'s str>,
}

const ARGUMENT: &str = "arg";

impl<'a, 's> Names<'a, 's> {
    pub fn new(generic: bool) -> Names<'a, 's> {
        Names { generic, labels: Map::default(), outer: None, counters: Counters::default(), stems: Default::default() }
    }

    /// Names for some of the ops of the region that was entered last.
    pub fn for_share(&self) -> Names<'_, 's> {
        Names { labels: Map::default(), outer: Some(self), stems: self.stems.clone(), ..*self }
    }

    #[inline]
    fn label(&self, value: Value) -> Option<&Label<'s>> {
        std::iter::successors(Some(self), |names| names.outer).find_map(|names| names.labels.get(&value.id()))
    }

    /// Names the values of a region; the result is for [`Names::leave`].
    pub fn enter(&mut self, region: Region<'s>) -> Counters {
        let outer = Counters { stems: self.stems.len(), ..self.counters };
        for (index, block) in region.blocks().enumerate() {
            let ops = block.ops();
            self.labels.reserve(block.num_args() + ops.size_hint().1.unwrap_or_default());
            for arg in block.args() {
                let (stem, counter) =
                    if index == 0 { (ARGUMENT, &mut self.counters.argument) } else { ("", &mut self.counters.value) };
                self.labels.insert(arg.id(), Label { stem, number: Some(next(counter)), count: 1, element: 0 });
            }
            for op in ops {
                self.name_results(op);
            }
        }
        outer
    }

    pub fn leave(&mut self, outer: Counters) {
        self.stems.truncate(outer.stems);
        self.counters = outer;
    }

    pub fn name_results(&mut self, op: Op<'s>) {
        let mut results = op.results();
        if results.len() == 0 {
            return;
        }
        let groups = if self.generic { None } else { named_groups(op) };
        for (stem, count) in groups.unwrap_or_else(|| Few::from_slice(&[("", results.len())])) {
            if count > 0 {
                let number = match stem {
                    "" => Some(next(&mut self.counters.value)),
                    _ => {
                        let is_new = self.stems.insert(stem);
                        if is_new { None } else { Some(next(&mut self.counters.conflict)) }
                    }
                };
                for (element, result) in results.by_ref().take(count).enumerate() {
                    self.labels
                        .insert(result.id(), Label { stem, number, count: count as u32, element: element as u32 });
                }
            }
        }
    }

    /// `%a, %b:2 = `
    pub fn write_results(&self, out: &mut Vec<u8>, op: Op) {
        let mut index = 0;
        while index < op.num_results() {
            let label = self.label(op.result(index)).expect("its region was entered");
            label.write(out, b':', label.count);
            index += label.count as usize;
            out.extend_from_slice(if index < op.num_results() { b", " } else { b" = " });
        }
    }

    #[inline]
    pub fn write_use(&self, out: &mut Vec<u8>, value: Value) {
        match self.label(value) {
            Some(label) => label.write(out, b'#', label.element),
            None => out.extend_from_slice(b"<<undefined value>>"),
        }
    }
}

impl Label<'_> {
    #[inline]
    fn write(self, out: &mut Vec<u8>, group_mark: u8, group_number: u32) {
        out.push(b'%');
        out.extend_from_slice(self.stem.as_bytes());
        if let Some(number) = self.number {
            if !matches!(self.stem, "" | ARGUMENT) {
                out.push(b'_');
            }
            out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        }
        if self.count > 1 {
            out.push(group_mark);
            out.extend_from_slice(itoa::Buffer::new().format(group_number).as_bytes());
        }
    }
}

fn next(counter: &mut u32) -> u32 {
    std::mem::replace(counter, *counter + 1)
}

/// The name and size of each group of results, for an op that names them.
fn named_groups<'s>(op: Op<'s>) -> Option<Few<(&'s str, usize)>> {
    let cx = op.cx();
    let (kind, count) = (op.kind(), op.num_results());
    let singles = |names: &[&'s str]| (names.len() == count).then(|| names.iter().map(|&name| (name, 1)).collect());
    match kind {
        Kind::Const => singles(&["cst"]),
        Kind::TensorCast => singles(&["cast"]),
        Kind::FuncConstant => singles(&["f"]),
        Kind::ArithConstant => singles(&[match op.attr("value")?.view() {
            AttrView::Bool(value) => {
                if value {
                    "true"
                } else {
                    "false"
                }
            }
            AttrView::Int(value, ty) if ty == Type::index(cx) => Name::new(cx, &format!("c{value}")).as_str(),
            AttrView::Int(value, ty) => Name::new(cx, &format!("c{value}_{ty}")).as_str(),
            _ => "cst",
        }]),
        Kind::Island | Kind::ExecSwitchN => Some(Few::from_slice(&[("outputs", count - 1), ("control", 1)])),
        Kind::ExecSwitch => singles(&["falseOutput", "trueOutput", "control"]),
        Kind::ExecMerge => singles(&["output", "value_index", "control"]),
        Kind::ExecEnter | Kind::ExecExit | Kind::ExecLoopCond => singles(&["output", "control"]),
        Kind::NextIterationSource => singles(&["output", "token", "control"]),
        _ if kind.has(Traits::REGISTERED) && kind.def().outputs.len() > 1 => {
            let outputs = kind.def().outputs;
            // `%reserve_space` with a number could be taken for another op's `%reserve_space_1`.
            if outputs.iter().any(|output| matches!(output.name, ARGUMENT | "reserve_space")) {
                return None;
            }
            let segments = op.result_segments()?;
            Some(outputs.iter().zip(segments).map(|(output, range)| (output.name, range.len())).collect())
        }
        _ => None,
    }
}
