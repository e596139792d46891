//! Attributes as MLIR's text.

use super::attributes::{Attribute, Choice};
use super::stablehlo::Printer;
use crate::ConvAxes;

impl Printer<'_> {
    /// A space and the dictionary, or nothing if it is empty.
    pub fn optional_dictionary(&mut self, entries: &[(&str, Attribute)]) -> &mut Self {
        if entries.is_empty() { self } else { self.put(" ").dictionary(entries) }
    }

    pub fn dictionary(&mut self, entries: &[(&str, Attribute)]) -> &mut Self {
        self.put("{").list(entries, |p, (name, value)| p.put(name).put(" = ").attribute(value)).put("}")
    }

    fn attribute(&mut self, attribute: &Attribute) -> &mut Self {
        match attribute {
            Attribute::Flag(flag) => self.put(if *flag { "true" } else { "false" }),
            Attribute::I32(number) | Attribute::ApiVersion(number) => self.int(*number).put(" : i32"),
            Attribute::I64(number) => self.int(*number).put(" : i64"),
            Attribute::Text(text) => self.string(text),
            Attribute::Array(numbers) if numbers.is_empty() => self.put("array<i64>"),
            Attribute::Array(numbers) => self.put("array<i64: ").numbers(numbers).put(">"),
            Attribute::Table { rows, columns, cells } => self.table(*rows, *columns, cells),
            Attribute::RowMajor(rank) => {
                self.put("dense<");
                if *rank > 0 {
                    self.put("[").list((0..*rank).rev(), Self::int).put("]");
                }
                self.put("> : tensor<").int(*rank).put("xindex>")
            }
            Attribute::Choice(Choice { kind, variant, .. }) => {
                self.put("#stablehlo<").put(kind.name).put(" ").put(variant).put(">")
            }
            Attribute::List(items) => self.put("[").list(items, Self::attribute).put("]"),
            Attribute::Dictionary(entries) => self.dictionary(entries),
            Attribute::Strings(entries) => {
                self.put("{");
                self.list(*entries, |p, (name, value)| p.attribute_name(name).put(" = ").string(value.as_bytes()));
                self.put("}")
            }
            Attribute::Structure(name, fields) => self.put("#stablehlo.").put(name).put("<").fields(fields).put(">"),
            Attribute::ConvolutionAxes(conv) => {
                self.put("#stablehlo.conv<").roles(&conv.input, "b", "f").put("x");
                self.roles(&conv.kernel, "o", "i").put("->").roles(&conv.output, "b", "f").put(">")
            }
            Attribute::Channel { handle, kind } => {
                self.put("#stablehlo.channel_handle<handle = ").int(*handle).put(", type = ").int(*kind).put(">")
            }
            Attribute::Signature(main) => {
                self.put("(").list(&main.parameters, |p, &id| p.type_of(id));
                self.put(") -> (").list(&main.results, |p, &id| p.type_of(id)).put(")")
            }
        }
    }

    fn numbers(&mut self, numbers: &[i64]) -> &mut Self {
        self.list(numbers, |p, &number| p.int(number))
    }

    fn attribute_name(&mut self, name: &str) -> &mut Self {
        let is_identifier = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && name.chars().all(|each| each.is_ascii_alphanumeric() || each == '_');
        if is_identifier { self.put(name) } else { self.string(name.as_bytes()) }
    }

    fn table(&mut self, rows: usize, columns: usize, cells: &[i64]) -> &mut Self {
        self.put("dense<");
        if !cells.is_empty() {
            self.put("[").list(cells.chunks(columns), |p, row| p.put("[").numbers(row).put("]")).put("]");
        }
        self.put("> : tensor<").int(rows).put("x").int(columns).put("xi64>")
    }

    /// A structure states no types, and leaves out its empty lists.
    fn fields(&mut self, fields: &[(&str, Attribute)]) -> &mut Self {
        let is_empty = |value: &Attribute| matches!(value, Attribute::Array(axes) if axes.is_empty());
        self.list(fields.iter().filter(|(_, value)| !is_empty(value)), |p, (name, value)| {
            p.put(name).put(" = ");
            match value {
                Attribute::Array(axes) => p.put("[").numbers(axes).put("]"),
                Attribute::I64(axis) => p.int(*axis),
                other => p.attribute(other),
            }
        })
    }

    fn roles(&mut self, axes: &ConvAxes, batch: &str, feature: &str) -> &mut Self {
        self.put("[").list(0..axes.spatial.len() + 2, |p, axis| {
            match axes.spatial.iter().position(|&spatial| spatial == axis) {
                Some(position) => p.int(position),
                None => p.put(if axis == axes.batch { batch } else { feature }),
            }
        });
        self.put("]")
    }
}
