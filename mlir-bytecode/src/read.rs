//! Reads a file into its tables and its tree of ops.

use crate::{MAGIC, NEWEST_VERSION, has, section};

/// How deeply regions may nest.
const DEEPEST: usize = 256;

/// The bytes that are yet to be read.
#[derive(Clone, Copy, Default)]
pub struct Cursor<'m>(pub &'m [u8]);

/// An attribute or a type, still encoded.
#[derive(Clone, Copy)]
pub struct Entry<'m> {
    /// Empty if the entry is its text, with a zero byte after it.
    pub dialect: &'m str,
    /// In the encoding of its dialect.
    pub data: Cursor<'m>,
}

/// A whole file.
#[derive(Default)]
pub struct Module<'m> {
    /// What the rest of the file refers to by index, without the closing zero bytes.
    pub strings: Vec<&'m [u8]>,
    /// In the order by which ops and other entries refer to them.
    pub attributes: Vec<Entry<'m>>,
    /// Numbered like the attributes, but apart from them.
    pub types: Vec<Entry<'m>>,
    /// The outermost op, which holds the functions.
    pub root: Op<'m>,
    /// Of the container format, not of any dialect.
    pub version: usize,
    op_names: Vec<(&'m str, &'m str, bool)>,
    properties: Vec<Cursor<'m>>,
}

/// Attributes and types are indices into the module's tables, and values are numbered within their function.
#[derive(Default)]
pub struct Op<'m> {
    /// The part of the op's name before the first dot.
    pub dialect: &'m str,
    /// The part after that dot.
    pub name: &'m str,
    /// Whether the writer knew the op. If not, its properties are one attribute.
    pub is_registered: bool,
    /// An index into [`Module::attributes`].
    pub location: usize,
    /// The index of the attribute that holds the op's other attributes, if it has any.
    pub dictionary: Option<usize>,
    /// The op's own attributes, in order of name. Before version 5 they are in the dictionary.
    pub properties: Option<Cursor<'m>>,
    /// Indices into [`Module::types`].
    pub result_types: Vec<usize>,
    /// The numbers of values; see [`Region`].
    pub operands: Vec<usize>,
    /// In order. Those that are isolated number their values from 0.
    pub regions: Vec<Region<'m>>,
}

/// A region of at most one block. Its values are numbered from `first`: the arguments, and then the results of its ops.
#[derive(Default)]
pub struct Region<'m> {
    /// False for a region without a body, as that of a declared function.
    pub has_block: bool,
    /// The number of its first value.
    pub first: usize,
    /// Indices into [`Module::types`].
    pub argument_types: Vec<usize>,
    /// Those of its block, in order.
    pub ops: Vec<Op<'m>>,
}

impl<'m> Cursor<'m> {
    /// The next `count` bytes.
    pub fn bytes(&mut self, count: usize) -> Option<&'m [u8]> {
        self.0.split_off(..count)
    }

    /// The trailing zeros of the first byte count the bytes that follow it.
    pub fn bits(&mut self) -> Option<u64> {
        let more = self.0.first()?.trailing_zeros() as usize;
        let mut bytes = [0; 16];
        bytes[..=more].copy_from_slice(self.bytes(more + 1)?);
        Some((u128::from_le_bytes(bytes) >> (more + 1).min(8)) as u64)
    }

    /// A count or an index.
    pub fn number(&mut self) -> Option<usize> {
        self.bits()?.try_into().ok()
    }

    /// A number whose lowest bit is its sign.
    pub fn signed(&mut self) -> Option<i64> {
        self.bits().map(|bits| (bits >> 1) as i64 ^ -((bits & 1) as i64))
    }

    /// A number whose lowest bit is a flag.
    pub fn flagged(&mut self) -> Option<(usize, bool)> {
        self.number().map(|number| (number >> 1, number & 1 == 1))
    }

    /// A length, and that many bytes.
    pub fn blob(&mut self) -> Option<&'m [u8]> {
        let length = self.number()?;
        self.bytes(length)
    }

    /// A count, and that many items.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number()?).map(|_| item(self)).collect()
    }

    /// `file` is where padding counts from.
    fn section(&mut self, file: &[u8]) -> Option<(usize, Cursor<'m>)> {
        let (id, length) = (self.bytes(1)?[0], self.number()?);
        if id & 0x80 != 0 {
            let alignment = self.number()?;
            let offset = self.0.as_ptr().addr() - file.as_ptr().addr();
            self.bytes(offset.checked_next_multiple_of(alignment)? - offset)?;
        }
        Some((usize::from(id & 0x7f), Cursor(self.bytes(length)?)))
    }
}

impl<'m> Module<'m> {
    /// `None` if the bytes are corrupt, are of a newer version, or hold a region of several blocks.
    pub fn read(file: &'m [u8]) -> Option<Self> {
        let mut rest = Cursor(file.strip_prefix(MAGIC)?);
        let mut module =
            Module { version: rest.number().filter(|&version| version <= NEWEST_VERSION)?, ..Module::default() };
        let producer = rest.0.iter().position(|&byte| byte == 0)?;
        rest.bytes(producer + 1)?;
        let mut sections = [Cursor::default(); section::PROPERTIES + 1];
        while !rest.0.is_empty() {
            let (id, contents) = rest.section(file)?;
            *sections.get_mut(id)? = contents;
        }
        module.read_strings(sections[section::STRINGS])?;
        let dialects = module.read_names(file, sections[section::DIALECTS])?;
        module.read_entries(&dialects, sections[section::ENTRY_SIZES], sections[section::ENTRIES])?;
        module.properties = sections[section::PROPERTIES].list(|data| data.blob().map(Cursor)).unwrap_or_default();
        module.root = module.block(file, &mut sections[section::OPS], 0..0, 0)?.ops.pop()?;
        Some(module)
    }

    /// A string that is text.
    pub fn text(&self, index: usize) -> Option<&'m str> {
        std::str::from_utf8(self.strings.get(index)?).ok()
    }

    /// The lengths come first, in reverse.
    fn read_strings(&mut self, mut data: Cursor<'m>) -> Option<()> {
        for length in data.list(Cursor::number)?.into_iter().rev() {
            self.strings.push(data.bytes(length)?.split_last()?.1);
        }
        Some(())
    }

    /// Reads the names of the ops, and returns those of the dialects.
    fn read_names(&mut self, file: &[u8], mut data: Cursor<'m>) -> Option<Vec<&'m str>> {
        let name = |data: &mut Cursor, is_flagged: bool| {
            let (index, flag) = if is_flagged { data.flagged()? } else { (data.number()?, false) };
            Some((self.text(index)?, flag))
        };
        let dialects = data.list(|data| {
            let (dialect, has_version) = name(data, self.version >= 1)?;
            if has_version {
                data.section(file)?;
            }
            Some(dialect)
        })?;
        if self.version >= 4 {
            data.number()?;
        }
        let mut op_names = Vec::new();
        while !data.0.is_empty() {
            let dialect = *dialects.get(data.number()?)?;
            let names = data.list(|data| name(data, self.version >= 5))?;
            op_names.extend(names.into_iter().map(|(name, is_registered)| (dialect, name, is_registered)));
        }
        self.op_names = op_names;
        Some(dialects)
    }

    fn read_entries(&mut self, dialects: &[&'m str], mut sizes: Cursor<'m>, mut data: Cursor<'m>) -> Option<()> {
        let (num_attributes, _) = (sizes.number()?, sizes.number()?);
        while !sizes.0.is_empty() {
            let dialect = *dialects.get(sizes.number()?)?;
            for (size, is_binary) in sizes.list(Cursor::flagged)? {
                let table = if self.attributes.len() < num_attributes { &mut self.attributes } else { &mut self.types };
                table.push(Entry { dialect: if is_binary { dialect } else { "" }, data: Cursor(data.bytes(size)?) });
            }
        }
        Some(())
    }

    fn block(
        &self,
        file: &[u8],
        data: &mut Cursor<'m>,
        values: std::ops::Range<usize>,
        depth: usize,
    ) -> Option<Region<'m>> {
        let (num_ops, has_arguments) = data.flagged()?;
        let mut region = Region { has_block: true, first: values.start, ..Region::default() };
        if has_arguments {
            region.argument_types = data.list(|data| {
                let (ty, has_location) = if self.version >= 4 { data.flagged()? } else { (data.number()?, true) };
                if has_location {
                    data.number()?;
                }
                Some(ty)
            })?;
            if self.version >= 3 && data.bytes(1)?[0] != 0 {
                skip_use_orders(data, region.argument_types.len())?;
            }
        }
        region.ops = (0..num_ops).map(|_| self.op(file, data, values.end, depth)).collect::<Option<_>>()?;
        Some(region)
    }

    /// `next_value` is the first number that the enclosing regions leave free.
    fn op(&self, file: &[u8], data: &mut Cursor<'m>, next_value: usize, depth: usize) -> Option<Op<'m>> {
        let (dialect, name, is_registered) = *self.op_names.get(data.number()?)?;
        let (parts, location) = (data.bytes(1)?[0], data.number()?);
        let mut op = Op { dialect, name, is_registered, location, ..Op::default() };
        if parts & has::ATTRIBUTES != 0 {
            op.dictionary = Some(data.number()?);
        }
        if parts & has::PROPERTIES != 0 {
            op.properties = Some(*self.properties.get(data.number()?)?);
        }
        for (part, list) in [
            (has::RESULTS, &mut op.result_types),
            (has::OPERANDS, &mut op.operands),
            (has::SUCCESSORS, &mut Vec::new()),
        ] {
            if parts & part != 0 {
                *list = data.list(Cursor::number)?;
            }
        }
        if parts & has::USE_ORDERS != 0 {
            skip_use_orders(data, op.result_types.len())?;
        }
        if parts & has::REGIONS != 0 {
            if depth >= DEEPEST {
                return None;
            }
            let (count, is_isolated) = data.flagged()?;
            let mut own_section = if is_isolated && self.version >= 2 { Some(data.section(file)?.1) } else { None };
            let (data, first) = (own_section.as_mut().unwrap_or(data), if is_isolated { 0 } else { next_value });
            for _ in 0..count {
                op.regions.push(match data.number()? {
                    0 => Region::default(),
                    1 => {
                        let values = first..first.checked_add(data.number()?)?;
                        self.block(file, data, values, depth + 1)?
                    }
                    _ => return None,
                });
            }
        }
        Some(op)
    }
}

fn skip_use_orders(data: &mut Cursor, num_values: usize) -> Option<()> {
    for _ in 0..if num_values > 1 { data.number()? } else { 1 } {
        let (_value, (count, _)) = (if num_values > 1 { data.number()? } else { 0 }, data.flagged()?);
        (0..count).try_for_each(|_| data.number().map(drop))?;
    }
    Some(())
}
