//! What a model wants from its input.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Integer,
    Float,
    /// A key to pass through, held as JSON text.
    Key,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    pub kind: Kind,
    /// The separator of a field with any number of values. Other fields have exactly one.
    pub split: Option<String>,
    /// Whether a JSON instance may leave the field out.
    pub has_default: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Schema {
    /// A name appears once for each way in which it is read.
    pub fields: Vec<Field>,
    /// Fields that are not read, and that rows without a header may leave out: the label, when predicting.
    pub spare: Vec<String>,
    /// Whether a row of empty cells would be a valid example. If not, it is a spreadsheet's blank row.
    pub allows_empty_row: bool,
    /// If set, a batch of delimited text goes on with a column of text for each of the file's own. These names may
    /// be among them, and help to find the header.
    pub all_cells: Option<Vec<String>>,
}

impl Schema {
    /// The position of this field, which is added if it is new.
    pub fn add(&mut self, field: Field) -> usize {
        self.fields.iter().position(|known| *known == field).unwrap_or_else(|| {
            self.fields.push(field);
            self.fields.len() - 1
        })
    }
}
