//! Mutable state: variables, tensor arrays, stacks, and the token that orders transfers. Each is a cell that holds an
//! item. Writes are journalled, so that tracing a branch or a loop body can be undone.

use super::{Item, Walk};
use hlo::Value;
use ir::{IndexMap, Map};

pub type CellId = usize;
pub const TOKEN: CellId = 0;
pub const WITHIN_BOUNDS: CellId = 1;

struct Cell<'a> {
    item: Item<'a>,
    is_written: bool,
    is_alive: bool,
    /// The cell that this one lives as long as: itself, unless it was made on first use of a name.
    owner: CellId,
}

pub struct State<'a> {
    cells: Vec<Cell<'a>>,
    /// Each write, with what it replaced.
    journal: Vec<(CellId, Item<'a>)>,
    named: Map<(CellId, String), CellId>,
}

impl Default for State<'_> {
    fn default() -> Self {
        Self {
            cells: [TOKEN, WITHIN_BOUNDS]
                .map(|owner| Cell { item: Item::Nothing, is_written: false, is_alive: true, owner })
                .into(),
            journal: vec![],
            named: Map::default(),
        }
    }
}

/// The cells that something wrote, with their last contents.
pub type Changes<'a> = IndexMap<CellId, Item<'a>>;

impl<'a> Walk<'a> {
    pub fn new_cell(&self, item: Item<'a>) -> CellId {
        let cells = &mut self.state.borrow_mut().cells;
        cells.push(Cell { item, is_written: false, is_alive: true, owner: cells.len() });
        cells.len() - 1
    }

    /// The cell with a name within `scope`, or else within the program. `initial` must hold no values, since the
    /// first use may be inside a region.
    pub fn named_cell(&self, scope: Option<CellId>, name: String, initial: Item<'a>) -> CellId {
        let State { cells, named, .. } = &mut *self.state.borrow_mut();
        let scope = scope.unwrap_or(TOKEN);
        *named.entry((scope, name)).or_insert_with(|| {
            cells.push(Cell { item: initial, is_written: false, is_alive: true, owner: cells[scope].owner });
            cells.len() - 1
        })
    }

    pub fn read(&self, cell: CellId) -> Item<'a> {
        self.state.borrow().cells[cell].item
    }

    pub fn write(&self, cell: CellId, item: Item<'a>) {
        let State { cells, journal, .. } = &mut *self.state.borrow_mut();
        journal.push((cell, std::mem::replace(&mut cells[cell].item, item)));
        cells[cell].is_written = true;
    }

    pub fn is_written(&self, cell: CellId) -> bool {
        self.state.borrow().cells[cell].is_written
    }

    /// Runs `transfer` after all earlier ones: it takes a token, and gives one besides its result.
    pub fn in_order<T>(&self, transfer: impl FnOnce(Value<'a>) -> (T, Value<'a>)) -> T {
        let (result, token) =
            transfer(if let Item::Tensor(token) = self.read(TOKEN) { token } else { self.b.after_all(&[]) });
        self.write(TOKEN, Item::Tensor(token));
        result
    }

    /// Runs `trace`, then undoes and returns what it did to the cells that outlive it.
    pub(super) fn undoing<T>(&self, trace: impl FnOnce() -> T) -> (T, Changes<'a>) {
        let (older, start) = (self.state.borrow().cells.len(), self.state.borrow().journal.len());
        let traced = trace();
        let State { cells, journal, .. } = &mut *self.state.borrow_mut();
        let outliving = journal[start..].iter().filter(|(cell, _)| cells[*cell].owner < older);
        let changes = outliving.map(|&(cell, _)| (cell, cells[cell].item)).collect();
        for (cell, earlier) in journal.drain(start..).rev() {
            cells[cell].item = earlier;
        }
        for cell in &mut cells[older..] {
            cell.is_alive &= cell.owner < older;
        }
        (traced, changes)
    }

    /// Whether the cell exists at this point, unlike one that was local to an earlier trace.
    pub(super) fn is_alive(&self, cell: CellId) -> bool {
        self.state.borrow().cells[cell].is_alive
    }
}
