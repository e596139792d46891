//! The binary form of a message, put together from the inside out.
//!
//! [`Message::encode`] copies every byte, and measures each message again for every one around it. Here a finished
//! message knows its length, and large values are shared with their owner until they are written.

use std::io::{self, Write};

use bytemuck::Pod;
use bytes::Bytes;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};

/// A serialized message, or some of its fields.
#[derive(Clone, Default)]
pub struct Serialized {
    parts: Vec<Part>,
    parts_len: usize,
    /// What follows the parts.
    tail: Vec<u8>,
}

#[derive(Clone)]
enum Part {
    Bytes(Bytes),
    /// Data that is converted as it is written.
    Converted(Bytes, Convert),
}

/// Appends the serialized form of some elements, each of up to 16 bytes.
pub type Convert = fn(&mut Vec<u8>, &[u8]);

impl Serialized {
    /// Protocol buffers cannot be read back past this size.
    pub const MOST_READABLE_BYTES: usize = i32::MAX as usize;
    /// Fewer bytes are cheaper to copy than to share.
    const LEAST_SHARED_BYTES: usize = 4096;
    const PART_BYTES: usize = 64 << 10;

    /// A copy of all of a message's fields.
    pub fn of(message: &impl Message) -> Serialized {
        let mut serialized = Serialized::default();
        serialized.fields_of(message);
        serialized
    }

    /// The number of bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.parts_len + self.tail.len()
    }

    /// Whether it has no field.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The end of it, for [`prost::encoding`] to append to.
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.tail
    }

    /// Appends a copy of a message's fields.
    pub fn fields_of(&mut self, message: &impl Message) {
        message.encode_raw(&mut self.tail);
    }

    /// Starts a field that holds a message or a string. Its `length` bytes must follow.
    #[inline]
    pub fn start_field(&mut self, number: u32, length: usize) {
        // Growing one huge buffer would copy it again and again.
        if self.tail.len() > Self::PART_BYTES - Self::PART_BYTES / 16 {
            self.close_tail();
            self.tail.reserve(Self::PART_BYTES);
        }
        // Most fields have a byte for each of the two.
        if number < 16 && length < 128 {
            return self.tail.extend_from_slice(&[(number << 3) as u8 | WireType::LengthDelimited as u8, length as u8]);
        }
        encode_key(number, WireType::LengthDelimited, &mut self.tail);
        encode_varint(length as u64, &mut self.tail);
    }

    /// Appends a field that holds a message.
    pub fn message(&mut self, number: u32, value: Serialized) {
        self.start_field(number, value.len());
        self.append(value);
    }

    /// Appends a field of bytes, or of packed numbers of fixed width.
    pub fn bytes(&mut self, number: u32, value: Bytes) {
        self.start_field(number, value.len());
        self.share(value);
    }

    /// Appends the `length` bytes that `convert` makes of `data`. If they are many, that waits until they are written.
    pub fn converted(&mut self, data: Bytes, length: usize, convert: Convert) {
        if length < Self::LEAST_SHARED_BYTES {
            return convert(&mut self.tail, &data);
        }
        self.close_tail();
        self.parts_len += length;
        self.parts.push(Part::Converted(data, convert));
    }

    /// Appends a field of packed varints, one for each `T` in `data`.
    pub fn varints<T: Pod + Into<i128>>(&mut self, number: u32, data: Bytes) {
        fn values<T: Pod + Into<i128>>(data: &[u8]) -> impl Iterator<Item = u64> {
            data.chunks_exact(size_of::<T>()).map(|bytes| bytemuck::pod_read_unaligned::<T>(bytes).into() as u64)
        }
        let length = values::<T>(&data).map(encoded_len_varint).sum();
        self.start_field(number, length);
        self.converted(data, length, |out, data| values::<T>(data).for_each(|value| encode_varint(value, out)));
    }

    /// Appends bytes that are serialized already.
    pub fn share(&mut self, bytes: Bytes) {
        if bytes.len() < Self::LEAST_SHARED_BYTES {
            return self.tail.extend_from_slice(&bytes);
        }
        self.close_tail();
        self.parts_len += bytes.len();
        self.parts.push(Part::Bytes(bytes));
    }

    /// Appends fields.
    pub fn append(&mut self, other: Serialized) {
        if other.len() < Self::LEAST_SHARED_BYTES {
            return self.append_copy(&other);
        }
        self.close_tail();
        self.parts.extend(other.parts);
        self.parts_len += other.parts_len;
        self.tail = other.tail;
    }

    /// Appends fields that are needed again.
    #[inline]
    pub fn append_copy(&mut self, other: &Serialized) {
        if !other.parts.is_empty() {
            self.close_tail();
            self.parts.extend_from_slice(&other.parts);
            self.parts_len += other.parts_len;
        }
        self.tail.extend_from_slice(&other.tail);
    }

    fn close_tail(&mut self) {
        if !self.tail.is_empty() {
            self.parts_len += self.tail.len();
            self.parts.push(Part::Bytes(std::mem::take(&mut self.tail).into()));
        }
    }

    /// Writes all of it.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        const BYTES_AT_ONCE: usize = 128 << 10;
        let mut encoded = Vec::new();
        for part in &self.parts {
            match part {
                Part::Bytes(bytes) => out.write_all(bytes)?,
                Part::Converted(data, convert) => {
                    for chunk in data.chunks(BYTES_AT_ONCE) {
                        encoded.clear();
                        convert(&mut encoded, chunk);
                        out.write_all(&encoded)?;
                    }
                }
            }
        }
        out.write_all(&self.tail)
    }

    /// The message itself, with a copy of all that is shared.
    pub fn decode<M: Message + Default>(&self) -> Result<M, prost::DecodeError> {
        let mut whole = Vec::with_capacity(self.len());
        self.write(&mut whole).expect("writing to memory cannot fail");
        M::decode(Bytes::from(whole))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::xla::LiteralProto;

    #[test]
    fn shared_and_copied_parts_give_the_bytes_that_prost_does() {
        for count in [1, 100, 1023, 1024, 4096, 50_000] {
            let numbers: Vec<i32> = (0..count).map(|index| index * (index % 5 - 2)).collect();
            let data: Bytes = numbers.iter().flat_map(|number| number.to_le_bytes()).collect();
            let inner = LiteralProto { u8s: data.clone(), s32s: numbers, ..Default::default() };
            let outer = LiteralProto { tuple_literals: vec![inner; 2], ..Default::default() };

            let mut one = Serialized::default();
            one.bytes(3, data.clone());
            one.varints::<i32>(4, data);
            let mut both = Serialized::default();
            both.start_field(10, one.len());
            both.append_copy(&one);
            both.message(10, one);

            let mut written = Vec::new();
            both.write(&mut written).unwrap();
            assert!(written == outer.encode_to_vec() && written.len() == both.len(), "{count}");
        }
    }
}
