use std::fmt::{self, Display};

use super::clean;

/// Columns as kubectl prints them. Every cell is cleaned, and an empty one shows as `-`.
pub struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(headings: impl IntoIterator<Item = impl Display>) -> Self {
        let mut table = Self { rows: Vec::new() };
        table.row(headings);
        table
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Display>) {
        let cells = cells.into_iter().map(|cell| clean(&cell.to_string()));
        self.rows.push(cells.map(|cell| if cell.is_empty() { "-".to_owned() } else { cell }).collect());
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns = self.rows.iter().map(Vec::len).max().unwrap_or(0);
        let widest = |column| self.rows.iter().filter_map(|row| row.get(column)).map(width).max();
        let widths: Vec<usize> = (0..columns).map(|column: usize| widest(column).unwrap_or(0)).collect();
        for row in &self.rows {
            let padded =
                row.iter().zip(&widths).map(|(cell, to)| cell.clone() + &" ".repeat(to - width(cell)));
            writeln!(f, "{}", padded.collect::<Vec<_>>().join("   ").trim_end())?;
        }
        Ok(())
    }
}

fn width(cell: impl AsRef<str>) -> usize {
    cell.as_ref().chars().count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aligns_cleaned_cells() {
        let mut table = Table::new(["NAME", "AGENT", "AGE"]);
        table.row(["edge-10", "a\nb", ""]);
        assert_eq!(table.to_string(), "NAME      AGENT   AGE\nedge-10   a b     -\n");
    }
}
