//! What a model wants from its input.

use crate::DatePart;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// Text that stands for a value of any type, such as a label. A list is its values joined by `||`.
    Any,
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
    /// Set if the field holds dates, of which this number is read.
    pub date_part: Option<DatePart>,
}

impl Field {
    pub fn new(name: &str, kind: Kind) -> Self {
        Self { name: name.to_owned(), kind, split: None, has_default: false, date_part: None }
    }

    /// Whether it is spelled as a number.
    pub fn is_number(&self) -> bool {
        matches!(self.kind, Kind::Integer | Kind::Float) && self.date_part.is_none()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Schema {
    /// A name appears once for each way in which it is read.
    pub fields: Vec<Field>,
    /// Fields that are not read, and that rows without a header may leave out: the label, when predicting.
    pub spare: Vec<String>,
    /// Other names that the data is known to have, and that are therefore no slips for a field.
    pub unread: Vec<String>,
    /// Whether a row of empty cells would be a valid example. If not, it is a spreadsheet's blank row.
    pub allows_empty_row: bool,
    /// If set, a batch of a file with named columns goes on with text for each of them. These names may be among
    /// them, and help to find the header.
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
