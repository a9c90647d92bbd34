//! What may differ between a spec and the one that a job folder was trained with.

use super::tree::{Node, Value};
use super::{ColumnKind, Normalize, Spec};

/// A setting with two values.
pub struct Change {
    pub key: String,
    pub before: String,
    pub now: String,
}

impl Change {
    /// The first between two texts of YAML.
    pub fn between(before: &str, now: &str) -> Option<Self> {
        difference("", Node::parse(before).ok().as_ref(), Node::parse(now).ok().as_ref())
    }
}

impl Spec {
    /// Takes from `earlier` the statistics that this spec would learn, and with `words` the vocabularies and what
    /// the fields were like too.
    pub fn adopt(&mut self, earlier: &Spec, words: bool) {
        self.set_field_statistics(if words { earlier.statistics.clone() } else { Vec::new() });
        for at in 0..self.columns.len() {
            let column = &self.columns[at];
            let Some(old) = earlier.columns.iter().find(|old| old.name == column.name) else { continue };
            if let (ColumnKind::Vocabulary(new), ColumnKind::Vocabulary(old)) = (&column.kind, &old.kind) {
                if let Some(known) = old
                    .words
                    .as_ref()
                    .filter(|_| words && new.words.is_none() && new.field.is_integer == old.field.is_integer)
                {
                    self.set_words(at, known.to_vec());
                }
            } else if let (Some(new), Some(old)) = (column.kind.number(), old.kind.number())
                && let (Normalize::Learn, Normalize::Known { mean, std }) = (&new.normalize, &old.normalize)
                && (&new.field, new.width, new.log1p, new.date_part)
                    == (&old.field, old.width, old.log1p, old.date_part)
            {
                self.set_statistics(at, mean.clone(), std.clone());
            }
        }
    }

    /// The first setting that would give the weights of `earlier` another meaning.
    pub fn first_change(&self, earlier: &Spec) -> Option<Change> {
        difference("", Some(&earlier.meaning()), Some(&self.meaning()))
    }

    /// The settings on which the variables' shapes and meanings depend.
    fn meaning(&self) -> Node {
        let part = |key: &str, keep: &dyn Fn(&str) -> bool| {
            let mut node = self.resolved.get(key).cloned().unwrap_or_else(|| Node::map([]));
            node.retain(keep);
            node
        };
        let mut model = part("model", &|key| {
            !key.ends_with("dropout") && !["weight_column", "loss_reduction"].contains(&key)
        });
        for side in &self.model.sides {
            // Rates and strengths may change. The slots may not.
            let has_slots = !side.optimizer.slots().is_empty();
            let name = side.optimizer.name().to_lowercase();
            let kind = if name == "sgd" && has_slots { "sgd with momentum".to_owned() } else { name };
            model.put(&[&side.optimizer_key], Node::map([("type", Node::plain(kind))]));
        }
        let mut columns = Node::map([]);
        let definitions = self.resolved.get("columns");
        let mut names: Vec<&str> = self.used_columns().map(|at| &*self.columns[at].name).collect();
        // A hash column that is only a key of a cross still decides how that field is read.
        let keys = |name: &&str| match &definitions?.get(name)?.get("keys")?.value {
            Value::List(keys) => Some(keys.iter().filter_map(Node::text)),
            _ => None,
        };
        names.extend(names.iter().filter_map(keys).flatten().collect::<Vec<_>>());
        for (name, definition) in names.iter().filter_map(|name| Some((name, definitions?.get(name)?))) {
            let mut definition = definition.clone();
            definition.retain(|key| key != "trainable");
            columns.put(&[name], definition);
        }
        Node::map([
            ("model", model),
            ("columns", columns),
            ("label", part("label", &|key| ["source", "vocabulary", "normalize"].contains(&key))),
            ("input", part("input", &|key| key == "trim")),
        ])
    }
}

pub(super) fn difference(path: &str, before: Option<&Node>, now: Option<&Node>) -> Option<Change> {
    let shown = |node: Option<&Node>| {
        node.map_or("not set".to_owned(), |node| estimo_error::quoted(node.to_string()))
    };
    match (before.map(|node| &node.value), now.map(|node| &node.value)) {
        (Some(Value::Map(old)), Some(Value::Map(new))) => old.iter().chain(new).find_map(|entry| {
            let path = if path.is_empty() { entry.key.clone() } else { format!("{path}.{}", entry.key) };
            difference(&path, before?.get(&entry.key), now?.get(&entry.key))
        }),
        _ if before.map(Node::to_string) == now.map(Node::to_string) => None,
        // Long lists are cut short when shown, and could then look alike.
        (Some(Value::List(old)), Some(Value::List(new))) if old.len().max(new.len()) > 8 => {
            (0..old.len().max(new.len()))
                .find_map(|at| difference(&format!("{path}[{at}]"), old.get(at), new.get(at)))
        }
        _ => Some(Change { key: path.to_owned(), before: shown(before), now: shown(now) }),
    }
}
