//! Protocol buffers as text, with the positions of their nodes.

use std::sync::Arc;

use ir::{Located, Position, Result};
use itertools::Itertools;
use prost::Name;
use rayon::prelude::*;

/// As deep as the binary form may nest.
const DEEPEST: usize = 100;
/// A graph's text is parsed in parts of about this size, in parallel, since the parser is slow and its result bulky.
const PART_BYTES: usize = 128 << 10;

/// Where each node starts, in the order of the text.
#[derive(Default)]
pub struct Positions {
    pub nodes: Vec<Position>,
    pub function_nodes: Vec<Position>,
}

pub fn parse<M: Name + Default>(file: &str, text: &[u8]) -> Result<(M, Positions)> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let file = &Arc::from(file);
    let at = |offset: usize| Lines::default().position(file, text, offset.min(text.len()));
    let utf8 = std::str::from_utf8(text)
        .map_err(|error| at(error.valid_up_to()).error("this is not UTF-8").help("save the file as UTF-8"))?;
    if text.contains(&b'\r') && !text.contains(&b'\n') && text.contains(&b'#') {
        return Err(at(0)
            .error("the lines end in CR alone, which ends no comment")
            .help("save the file with LF or CRLF"));
    }
    let (positions, cuts) = scan(file, text)?;
    let invalid = |offset: usize, fault: String| {
        let help = format!("the file must be a whole {} in the text format of protocol buffers", M::NAME);
        at(offset).error(fault).help(help)
    };
    let parts: Vec<(usize, usize)> = cuts.into_iter().chain([text.len()]).tuple_windows().collect();
    let to_binary = |&(start, end): &(usize, usize)| {
        proto::text_to_binary::<M>(&utf8[start..end])
            .map_err(|error| (error.offset.map_or(text.len(), |offset| start + offset), error.message))
    };
    let mut message = M::default();
    for binary in parts.par_iter().map(to_binary).collect::<Vec<_>>() {
        let binary = binary.map_err(|(offset, fault)| invalid(offset, fault))?;
        message.merge(binary).map_err(|error| invalid(text.len(), error.to_string()))?;
    }
    Ok((message, positions))
}

/// Finds the nodes and the starts of the parts, and refuses nesting that would overflow the parser's stack.
fn scan(file: &Arc<str>, text: &[u8]) -> Result<(Positions, Vec<usize>)> {
    let (mut positions, mut lines) = (Positions::default(), Lines::default());
    let mut cuts = vec![0];
    let (mut at, mut depth, mut word) = (0, 0usize, 0..0);
    while let Some(&byte) = text.get(at) {
        let start = at;
        at += 1;
        match byte {
            b' ' => at += text[at..].iter().take_while(|&&next| next == b' ').count(),
            b'#' => at += memchr::memchr(b'\n', &text[at..]).unwrap_or(text.len() - at),
            b'"' | b'\'' => {
                while text.get(at).is_some_and(|&next| next != byte && next != b'\n') {
                    at += if text[at] == b'\\' { 2 } else { 1 };
                }
                at += 1;
            }
            b'{' | b'<' | b'[' if depth == DEEPEST => {
                let error = lines.position(file, text, start).error("messages nest too deeply");
                return Err(error.help(format_args!("the limit is {DEEPEST} levels")));
            }
            b'{' | b'<' | b'[' => {
                let is_far = cuts.last().is_some_and(|&last| word.start > last + PART_BYTES);
                if depth == 0 && is_far && text[word.start..start].trim_ascii_end() == b"node" {
                    cuts.push(word.start);
                }
                depth += 1;
                match &text[word.clone()] {
                    b"node" => positions.nodes.push(lines.position(file, text, word.start)),
                    b"node_def" => positions.function_nodes.push(lines.position(file, text, word.start)),
                    _ => {}
                }
                word = 0..0;
            }
            b'}' | b'>' | b']' => depth = depth.saturating_sub(1),
            b'a'..=b'z' | b'_' => word = if word.end == start { word.start..at } else { start..at },
            _ => {}
        }
    }
    Ok((positions, cuts))
}

/// Turns ascending offsets into positions.
#[derive(Default)]
struct Lines {
    counted: usize,
    line: u32,
    line_start: usize,
}

impl Lines {
    fn position(&mut self, file: &Arc<str>, text: &[u8], offset: usize) -> Position {
        for newline in memchr::memchr_iter(b'\n', &text[self.counted..offset]) {
            (self.line, self.line_start) = (self.line + 1, self.counted + newline + 1);
        }
        self.counted = offset;
        Position { file: file.clone(), line: self.line + 1, column: (offset - self.line_start + 1) as u32 }
    }
}

#[cfg(test)]
mod tests {
    use proto::tensorflow::GraphDef;

    use super::*;

    #[test]
    fn a_text_of_several_parts_is_read_as_one() {
        let nodes: String =
            (0..6000).map(|index| format!("node {{ name: 'node {{ {index}' op: 'NoOp' }} # node {{\n")).collect();
        let text = format!("versions {{ producer: 7 }}\n{nodes}");
        assert!(text.len() > 2 * PART_BYTES);
        let (graph, positions) = parse::<GraphDef>("f", text.as_bytes()).unwrap();
        assert!(graph == proto::from_text(&text).unwrap() && positions.nodes.len() == 6000);

        let error = parse::<GraphDef>("f", format!("{text}node {{ nom: 'x' }}").as_bytes()).err().unwrap();
        assert!(error.to_string().contains("f:6002:8"), "{error}");
    }
}
