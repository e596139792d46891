//! Diagnostics as the terminal shows them: position and cause first, for tools, then the line and the way out.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use bytes::Bytes;
use ir::{Diagnostic, Loc};

/// Beyond this many, diagnostics are shown without their lines, each of which takes a search of the text.
const MOST_QUOTED: usize = 20;

/// `source` is the name and the text of the input.
pub fn render(severity: &str, diagnostics: &[Diagnostic], source: Option<&(String, Bytes)>) -> String {
    let mut out = String::new();
    for (index, diagnostic) in diagnostics.iter().enumerate() {
        let source = source.filter(|_| index < MOST_QUOTED);
        out += &entry(severity, diagnostic.loc, &diagnostic.sentence(), source);
        for (loc, note) in &diagnostic.notes {
            out += &entry("note", *loc, note, source.filter(|_| *loc != diagnostic.loc && diagnostic.notes.len() < 4));
        }
        if let Some(help) = &diagnostic.help {
            out += &format!("help: {help}\n");
        }
    }
    out
}

fn entry(severity: &str, loc: Loc, message: &str, source: Option<&(String, Bytes)>) -> String {
    let Some(position) = loc.position() else { return format!("{severity}: {message}\n") };
    let line = source
        .filter(|source| source.0 == position.file)
        .and_then(|(_, text)| text.split(|&byte| byte == b'\n').nth((position.line as usize).checked_sub(1)?));
    let quote = line.map(|line| quote(line, position.line as usize, position.column.saturating_sub(1) as usize));
    format!("{position}: {severity}: {message}\n{}", quote.unwrap_or_default())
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
