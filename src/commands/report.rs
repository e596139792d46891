//! Diagnostics as the terminal shows them: position and cause first, for tools, then the line and the way out.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use bytes::Bytes;
use ir::{Diagnostic, Map, Place};

/// Beyond this many, diagnostics are shown without their lines, each of which takes a search of the text.
const MOST_QUOTED: usize = 20;
/// One fault can be that of thousands of ops; no more than this many of them are listed.
const MOST_ALIKE: usize = 20;

/// `source` is the name and the text of the input.
pub fn render<'a>(severity: &str, diagnostics: &'a [Diagnostic], source: Option<&(String, Bytes)>) -> String {
    let mut out = String::new();
    let mut seen = Map::<_, usize>::default();
    let is_listed = |diagnostic: &&'a Diagnostic| {
        *seen.entry((&diagnostic.op, &diagnostic.message)).and_modify(|count| *count += 1).or_insert(1) <= MOST_ALIKE
    };
    let listed: Vec<&Diagnostic> = diagnostics.iter().filter(is_listed).collect();
    for (index, diagnostic) in listed.iter().enumerate() {
        let source = if index < MOST_QUOTED { source } else { None };
        out += &entry(severity, &diagnostic.place, &diagnostic.sentence(), source);
        if let Some(line) = diagnostic.place.further_line() {
            out += &format!("{line}: note: {}\n", Diagnostic::MADE_HERE);
        }
        for (place, note) in &diagnostic.notes {
            out += &entry(
                "note",
                place,
                note,
                if *place != diagnostic.place && diagnostic.notes.len() < 4 { source } else { None },
            );
        }
        if let Some(help) = &diagnostic.help {
            out += &format!("help: {help}\n");
        }
    }
    if listed.len() < diagnostics.len() {
        out += &format!("note: {} more like these are not listed\n", diagnostics.len() - listed.len());
    }
    out
}

fn entry(severity: &str, place: &Place, message: &str, source: Option<&(String, Bytes)>) -> String {
    let Some(position) = place.first() else { return format!("{severity}: {message}\n") };
    let line =
        source.filter(|(file, _)| *file == *position.file).and_then(|(_, text)| line_of(text, position.line as usize));
    let quote = line.map(|line| quote(line, position.line as usize, position.column.saturating_sub(1) as usize));
    format!("{position}: {severity}: {message}\n{}", quote.unwrap_or_default())
}

/// Lines count from 1.
fn line_of(text: &[u8], number: usize) -> Option<&[u8]> {
    let after_breaks = memchr::memchr_iter(b'\n', text).map(|newline| newline + 1);
    let start = std::iter::once(0).chain(after_breaks).nth(number.checked_sub(1)?)?;
    text[start..].split(|&byte| byte == b'\n').next()
}

fn quote(line: &[u8], number: usize, column: usize) -> String {
    // A signature can be megabytes long; the renderer trims what is left to the terminal's width.
    const CONTEXT_BYTES: usize = 200;
    let (before, after) = line.trim_ascii_end().split_at(column.min(line.trim_ascii_end().len()));
    let before = String::from_utf8_lossy(&before[before.len().saturating_sub(CONTEXT_BYTES)..]);
    let after = String::from_utf8_lossy(&after[..after.len().min(CONTEXT_BYTES)]);
    let token = after.find([' ', '(', ',', ')']).unwrap_or(after.len());
    let span = AnnotationKind::Primary.span(before.len()..before.len() + token);
    let snippet = Snippet::source(format!("{before}{after}")).line_start(number).annotation(span);
    Renderer::plain().term_width(120).render(&[Group::with_level(Level::ERROR).element(snippet)]) + "\n"
}
