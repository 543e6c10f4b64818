//! The labels that a text's layout gives: a column's header, and the key of an enclosing object.

use std::ops::Range;

use super::tokens::{Kind, Token};

/// For each token that begins a cell of a table with `|`, its column's header and its row's.
pub(super) fn of_cells(text: &[Token]) -> Vec<Option<[Range<usize>; 2]>> {
    let (mut found, mut header, mut at) = (vec![None; text.len()], Vec::new(), 0);
    for line in text.split(|token| token.is("\n")) {
        let mut cells: Vec<Range<usize>> = Vec::new();
        for cell in line.split(|token| token.is("|")) {
            cells.push(at..at + cell.len());
            at += cell.len() + 1;
        }
        if cells.len() > 1 && cells.len() == header.len() {
            let row = cells.iter().find(|cell| !cell.is_empty()).cloned().unwrap_or_default();
            for (cell, column) in cells.iter().zip(&header).filter(|(cell, _)| !cell.is_empty()) {
                let row = if *cell == row { 0..0 } else { row.clone() };
                found[cell.start] = Some([Range::clone(column), row]);
            }
        } else {
            let is_header = line.iter().all(|token| matches!(token.kind, Kind::Word | Kind::Mark));
            header = if is_header { cells } else { Vec::new() };
        }
    }
    found
}

/// For each token, the key of the innermost object around it: `tax` in `"tax": {"amount": 3}`.
pub(super) fn of_objects(text: &[Token]) -> Vec<Range<usize>> {
    let mut open: Vec<Range<usize>> = Vec::new();
    let key = |(at, token): (usize, &Token)| {
        if token.is("{ [") {
            let own = match &text[..at] {
                [key @ .., quote, colon] if quote.is("\" '") && colon.is(":") => {
                    let words = key.iter().rev().take_while(|word| word.kind != Kind::Mark);
                    Some(key.len() - words.count()..key.len())
                }
                _ => open.last().cloned(),
            };
            open.push(own.unwrap_or_default());
        } else if token.is("} ]") {
            open.pop();
        }
        open.last().cloned().unwrap_or_default()
    };
    text.iter().enumerate().map(key).collect()
}
