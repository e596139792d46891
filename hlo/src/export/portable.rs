//! A portable artifact: the program in VHLO. There an op states every attribute that it declares, and the fields of
//! StableHLO's structures are attributes of their own.

use std::io::{self, Write};

use bytes::Bytes;
use mlir_bytecode::{Encoded, OpHeader, Writer};

use super::attributes::{Attribute, Attributes, Choice, axes, precision_config};
use super::bytecode::{Dialect, stored_elements};
use crate::vhlo::{ELEMENTS, code, declared};
use crate::{Convolution, Element, Id, Precision, Program, TensorType};

const VHLO: &str = "vhlo";
/// How MLIR stores a size that is not static.
const DYNAMIC: i64 = i64::MIN;

impl Program {
    /// Streams a portable artifact for [the version](crate::Builder::for_version) that the program was built for.
    pub fn write_portable(&self, sink: &mut dyn Write) -> io::Result<()> {
        self.encode(Vhlo(self)).finish(&format!("StableHLO_v{}", self.version), sink)
    }
}

struct Vhlo<'p>(&'p Program);

impl Dialect for Vhlo<'_> {
    fn ty(&mut self, file: &mut Writer, ty: &TensorType) -> usize {
        if ty.element == Element::Token {
            return file.binary_type(VHLO, Encoded::of(code::TOKEN_TYPE));
        }
        let element = element_type(file, ty.element);
        tensor_type(file, element, &ty.dims)
    }

    fn op(&mut self, file: &mut Writer, _: &'static str, name: &'static str, all: Attributes) -> OpHeader<'static> {
        let is_first_form = self.0.version.has_first_form(name);
        let mut stated = vec![];
        let mut undeclared = vec![];
        for (key, attribute) in all {
            match attribute {
                Attribute::Structure(_, fields) => stated.extend(fields),
                Attribute::ConvolutionAxes(conv) => stated.extend(convolution_fields(conv)),
                Attribute::Channel { handle, kind } => {
                    stated.extend([("channel_id", Attribute::I64(handle)), ("channel_type", Attribute::I64(kind))]);
                }
                _ if declared(name, is_first_form).any(|own| own == key) => stated.push((key, attribute)),
                _ => undeclared.push((key, self.attribute(file, &attribute))),
            }
        }
        let mut own = vec![];
        for key in declared(name, is_first_form) {
            own.push(match stated.iter().find(|(stated_key, _)| *stated_key == key) {
                Some((_, attribute)) => self.attribute(file, attribute),
                None => self.default_value(file, key, &stated),
            });
        }
        let mut header = header(file, name, is_first_form, &own);
        if !undeclared.is_empty() {
            header.dictionary = Some(file.dictionary(&undeclared));
        }
        header
    }

    fn constant(&mut self, file: &mut Writer, ty: &TensorType, data: &Bytes) -> OpHeader<'static> {
        let value = self.elements(file, ty, data);
        header(file, "constant", true, &[value])
    }
}

fn header(file: &mut Writer, name: &str, is_first_form: bool, own_attributes: &[usize]) -> OpHeader<'static> {
    let versioned = [name, if is_first_form { "_v1" } else { "_v2" }].concat();
    let mut header = OpHeader { name: file.op_name(VHLO, &versioned, true), ..OpHeader::default() };
    if !own_attributes.is_empty() {
        let mut properties = Encoded::default();
        for &attribute in own_attributes {
            properties.number(attribute);
        }
        header.properties = Some(file.properties(properties));
    }
    header
}

fn convolution_fields(conv: &Convolution<i64>) -> [(&'static str, Attribute<'static>); 9] {
    let axis = |axis: usize| Attribute::I64(axis as i64);
    [
        ("input_batch_dimension", axis(conv.input.batch)),
        ("input_feature_dimension", axis(conv.input.feature)),
        ("input_spatial_dimensions", axes(&conv.input.spatial)),
        ("kernel_input_feature_dimension", axis(conv.kernel.feature)),
        ("kernel_output_feature_dimension", axis(conv.kernel.batch)),
        ("kernel_spatial_dimensions", axes(&conv.kernel.spatial)),
        ("output_batch_dimension", axis(conv.output.batch)),
        ("output_feature_dimension", axis(conv.output.feature)),
        ("output_spatial_dimensions", axes(&conv.output.spatial)),
    ]
}

impl Vhlo<'_> {
    fn attribute(&mut self, file: &mut Writer, attribute: &Attribute) -> usize {
        match attribute {
            Attribute::Flag(flag) => numbered(file, code::BOOLEAN, usize::from(*flag)),
            Attribute::I32(number) => integer(file, Element::S32, (*number).into()),
            Attribute::I64(number) => integer(file, Element::S64, *number),
            Attribute::ApiVersion(version) => numbered(file, code::API_VERSION, *version as usize),
            Attribute::Choice(Choice { kind, number, .. }) => numbered(file, kind.code, *number),
            Attribute::Text(text) => string(file, text),
            Attribute::Array(numbers) => {
                let element = element_type(file, Element::S64);
                integers(file, element, &[numbers.len() as i64], numbers)
            }
            Attribute::Table { rows, columns, cells } => {
                let element = element_type(file, Element::S64);
                integers(file, element, &[*rows as i64, *columns as i64], cells)
            }
            Attribute::RowMajor(rank) => {
                let element = file.binary_type(VHLO, Encoded::of(code::INDEX_TYPE));
                let minor_to_major: Vec<i64> = (0..*rank as i64).rev().collect();
                integers(file, element, &[*rank as i64], &minor_to_major)
            }
            Attribute::List(items) => {
                let items: Vec<usize> = items.iter().map(|item| self.attribute(file, item)).collect();
                let mut encoded = Encoded::of(code::ARRAY);
                encoded.list(&items);
                file.binary_attribute(VHLO, encoded)
            }
            Attribute::Dictionary(entries) => self.dictionary(file, entries),
            Attribute::Strings(strings) => {
                let entries: Vec<_> = strings.iter().map(|(name, value)| (&name[..], Attribute::text(value))).collect();
                self.dictionary(file, &entries)
            }
            Attribute::Signature(main) => {
                let mut encoded = Encoded::of(code::FUNCTION_TYPE);
                for values in [&main.parameters, &main.results] {
                    encoded.list(&self.types_of(file, values));
                }
                let ty = file.binary_type(VHLO, encoded);
                numbered(file, code::TYPE, ty)
            }
            Attribute::Structure(..) | Attribute::ConvolutionAxes(_) | Attribute::Channel { .. } => {
                unreachable!("only an op holds a structure, and takes it apart")
            }
        }
    }

    /// What an attribute is that StableHLO leaves out.
    fn default_value(&mut self, file: &mut Writer, key: &str, stated: &Attributes) -> usize {
        let attribute = match key {
            "channel_id" => Attribute::I64(0),
            "api_version" => Attribute::ApiVersion(1),
            "compare_type" => return numbered(file, code::COMPARISON_TYPE, 0),
            "precision_config" => precision_config([Precision::Default; 2]),
            "has_side_effect" | "unique_indices" | "use_global_device_ids" => Attribute::Flag(false),
            "backend_config" | "infeed_config" | "outfeed_config" | "sym_visibility" => Attribute::text(""),
            "known_expanding_dimensions" | "known_nonexpanding_dimensions" | "source_target_pairs" => axes(&[]),
            "called_computations" | "operand_layouts" | "output_operand_aliases" | "result_layouts" => {
                Attribute::List(vec![])
            }
            "window_reversal" => {
                let Some((_, Attribute::Array(strides))) = stated.iter().find(|(key, _)| *key == "window_strides")
                else {
                    unreachable!("a convolution states its strides")
                };
                let ty = TensorType::new(Element::Pred, &[strides.len() as i64]);
                return self.elements(file, &ty, &Bytes::from_static(&[0]));
            }
            "result_accuracy" => {
                let mut no_tolerances = Encoded::of(code::ACCURACY);
                no_tolerances.signed(0).signed(0).signed(0).number(numbered(file, code::ACCURACY_MODE, 0));
                return file.binary_attribute(VHLO, no_tolerances);
            }
            "accumulation_type"
            | "allow_imprecise_accumulation"
            | "lhs_component_count"
            | "lhs_precision_type"
            | "num_primitive_operations"
            | "rhs_component_count"
            | "rhs_precision_type" => {
                let none = file.binary_type(VHLO, Encoded::of(code::NONE_TYPE));
                return numbered(file, code::TYPE, none);
            }
            _ => unreachable!("every op that declares `{key}` states it"),
        };
        self.attribute(file, &attribute)
    }

    fn types_of(&mut self, file: &mut Writer, values: &[Id]) -> Vec<usize> {
        values.iter().map(|&id| self.ty(file, self.0.shape(id))).collect()
    }

    fn dictionary(&mut self, file: &mut Writer, entries: &[(&str, Attribute)]) -> usize {
        let mut encoded = Encoded::of(code::DICTIONARY);
        encoded.number(entries.len());
        for (name, value) in entries {
            encoded.number(string(file, name.as_bytes())).number(self.attribute(file, value));
        }
        file.binary_attribute(VHLO, encoded)
    }

    fn elements(&mut self, file: &mut Writer, ty: &TensorType, data: &Bytes) -> usize {
        let mut head = Encoded::of(code::TENSOR);
        head.number(self.ty(file, ty));
        file.attribute_with_blob(VHLO, head, stored_elements(ty, data))
    }
}

/// An attribute that is its code and one number.
fn numbered(file: &mut Writer, code: usize, number: usize) -> usize {
    let mut encoded = Encoded::of(code);
    encoded.number(number);
    file.binary_attribute(VHLO, encoded)
}

fn string(file: &mut Writer, text: &[u8]) -> usize {
    let index = file.string(text);
    numbered(file, code::STRING, index)
}

fn integer(file: &mut Writer, element: Element, value: i64) -> usize {
    let mut encoded = Encoded::of(code::INTEGER);
    encoded.number(element_type(file, element)).signed(value);
    file.binary_attribute(VHLO, encoded)
}

/// A tensor whose elements take 64 bits.
fn integers(file: &mut Writer, element: usize, dims: &[i64], values: &[i64]) -> usize {
    let mut encoded = Encoded::of(code::TENSOR);
    encoded.number(tensor_type(file, element, dims)).number(size_of_val(values));
    for value in values {
        encoded.bytes(&value.to_le_bytes());
    }
    file.binary_attribute(VHLO, encoded)
}

fn tensor_type(file: &mut Writer, element: usize, dims: &[i64]) -> usize {
    let mut encoded = Encoded::of(code::TENSOR_TYPE);
    encoded.number(dims.len());
    for &size in dims {
        encoded.signed(if size < 0 { DYNAMIC } else { size });
    }
    encoded.number(element);
    file.binary_type(VHLO, encoded)
}

fn element_type(file: &mut Writer, element: Element) -> usize {
    let (real_code, _) = ELEMENTS.into_iter().find(|&(_, real)| real == element.real()).expect("it is not a token");
    let real = file.binary_type(VHLO, Encoded::of(real_code));
    if !element.is_complex() {
        return real;
    }
    let mut encoded = Encoded::of(code::COMPLEX_TYPE);
    encoded.number(real);
    file.binary_type(VHLO, encoded)
}
