//! Starting from the weights of another model.

use std::collections::HashMap;

use estimo_error::{Error, Result, listed, quoted};
use estimo_formats::bundle::Bundle;
use regex::Regex;

use crate::blueprint::{Blueprint, Rows, Variable};
use crate::net::Network;
use crate::spec::{ColumnKind, CrossKey, Spec, Vocabulary};
use crate::{checkpoint, old_names};

/// What a warm start did, by variables' names.
#[derive(Default)]
pub struct Taken {
    pub loaded: Vec<String>,
    /// Of those, the ones whose optimizer starts anew.
    pub without_slots: Vec<String>,
    pub fresh: Vec<String>,
}

/// Overwrites an initialised network with what the bundle has for it. `earlier` is the spec of the bundle's
/// model: with it, rows follow their words and columns, and without it shapes must match.
pub fn warm_start(
    network: &mut Network,
    spec: &Spec,
    bundle: &Bundle,
    earlier: Option<&Spec>,
) -> Result<Taken> {
    let old_plan = earlier.map(|earlier| (earlier, Blueprint::new(earlier)));
    let patterns = &spec.train.warm_start.variables;
    let hint = "`train.warm_start_from.variables` chooses the variables to take, by patterns for their names";
    let refuse = |cause: String| Error::model(cause).at(bundle.prefix().display()).with_hint(hint);
    let (mut taken, mut used) = (Taken::default(), Vec::new());
    for at in 0..network.blueprint.variables.len() {
        let variable = &network.blueprint.variables[at];
        let name = variable.name.clone();
        let found = old_names::find(spec, &network.blueprint, at, bundle);
        let is_it = |pattern: &&Regex| {
            pattern.is_match(&name)
                || found.as_ref().is_some_and(|found| pattern.is_match(&format!("{}/part_0", found.name)))
        };
        let matching: Vec<&str> = patterns.iter().filter(is_it).map(Regex::as_str).collect();
        let Some(found) = found.filter(|_| patterns.is_empty() || !matching.is_empty()) else {
            taken.fresh.push(name);
            continue;
        };
        let stored = &bundle.tensors()[&found.name];
        let old = old_plan.as_ref().and_then(|(earlier, plan)| {
            let fits =
                |old: &&Variable| old.name == name && old.shape == stored.shape && !old.rows.is_empty();
            Some((*earlier, plan.variables.iter().find(fits).filter(|old| old.width() == variable.width())?))
        });
        let rows = old.map(|(earlier, old)| new_places(spec, variable, earlier, old));
        let rows = match found.order {
            Some(order) => in_order(
                &order,
                old.map_or(variable, |(_, old)| old),
                rows,
                stored.shape.first().copied().unwrap_or(0),
            ),
            None => rows,
        };
        let carries = rows.as_ref().is_some_and(|rows| rows.iter().any(Option::is_some));
        if !carries && stored.shape != variable.shape
            || stored.shape.last() != variable.shape.last()
            || stored.shape.len() != variable.shape.len()
        {
            let (old, new) = (&stored.shape, &variable.shape);
            return Err(refuse(format!("{} has the shape {old:?} there, and {new:?} here", quoted(&name))));
        }
        if rows.is_some() && !carries {
            taken.fresh.push(name);
            continue;
        }
        if !checkpoint::load(network, at, bundle, &found.name, rows.as_deref(), None)? {
            taken.without_slots.push(name.clone());
        }
        taken.loaded.push(name);
        used.extend(matching);
    }
    network.finish_writing();
    if let Some(idle) = patterns.iter().find(|pattern| !used.contains(&pattern.as_str())) {
        let written = &idle.as_str()["^(?:".len()..idle.as_str().len() - 1];
        let names: Vec<&str> = network.blueprint.variables.iter().map(|variable| &*variable.name).collect();
        return Err(refuse(format!(
            "the pattern {} matches no variable that both models have",
            quoted(written)
        ))
        .with_hint(format!("this model has {}", listed(&names))));
    }
    if taken.loaded.is_empty() {
        return Err(refuse("it has none of this model's variables".to_owned())
            .with_hint("`estimo inspect` lists them"));
    }
    Ok(taken)
}

/// The places of a kernel's rows, if it is stored with the parts of `plan` in another order.
fn in_order(
    order: &[usize],
    plan: &Variable,
    places: Option<Vec<Option<usize>>>,
    stored_rows: usize,
) -> Option<Vec<Option<usize>>> {
    let places = places.unwrap_or_else(|| (0..plan.row_count()).map(Some).collect());
    let parts: Vec<&[Option<usize>]> =
        plan.rows.iter().scan(&places[..], |rest, rows| rest.split_off(..rows.count)).collect();
    let ordered: Vec<Option<usize>> =
        order.iter().filter_map(|&part| parts.get(part).copied()).flatten().copied().collect();
    (ordered.len() == stored_rows).then_some(ordered)
}

/// For each row of `old`, the row of `new` that means the same.
fn new_places(spec: &Spec, new: &Variable, earlier: &Spec, old: &Variable) -> Vec<Option<usize>> {
    let starts = new.rows.iter().scan(0, |next, rows| Some(std::mem::replace(next, *next + rows.count)));
    let by_name: HashMap<&str, (&Rows, usize)> =
        new.rows.iter().zip(starts).map(|found| (&*found.0.name, found)).collect();
    let places = old.rows.iter().flat_map(|old| {
        let Some(&(new, start)) = by_name.get(&*old.name) else { return vec![None; old.count] };
        let ids = match (new.ids_of, old.ids_of) {
            (Some(new), Some(before)) => new_ids(spec, new, earlier, before, old.count),
            _ => (0..old.count).map(|row| (old.count == new.count).then_some(row)).collect(),
        };
        ids.into_iter().map(|id| id.filter(|&id| id < new.count).map(|id| start + id)).collect()
    });
    places.collect()
}

/// For each of the `count` ids of an earlier column, today's id.
fn new_ids(spec: &Spec, new: usize, earlier: &Spec, old: usize, count: usize) -> Vec<Option<usize>> {
    match (&spec.columns[new].kind, &earlier.columns[old].kind) {
        (&ColumnKind::Weighted { source: new, .. }, &ColumnKind::Weighted { source: old, .. }) => {
            new_ids(spec, new, earlier, old, count)
        }
        (ColumnKind::Vocabulary(new), ColumnKind::Vocabulary(old)) => {
            let ids: HashMap<&String, usize> = words(new).iter().zip(0..).collect();
            let others = (0..old.oov_buckets as usize)
                .map(|bucket| (old.oov_buckets == new.oov_buckets).then_some(words(new).len() + bucket));
            words(old).iter().map(|word| ids.get(word).copied()).chain(others).collect()
        }
        _ => {
            let keeps = keeps_ids(spec, new, earlier, old);
            (0..count).map(|id| keeps.then_some(id)).collect()
        }
    }
}

fn words(vocabulary: &Vocabulary) -> &[String] {
    vocabulary.words.as_deref().unwrap_or_default()
}

/// Whether the values that an earlier column knew have the same ids today.
fn keeps_ids(spec: &Spec, new: usize, earlier: &Spec, old: usize) -> bool {
    use ColumnKind::{Bucketized, Crossed, Hash, Identity};
    match (&spec.columns[new].kind, &earlier.columns[old].kind) {
        (Identity { .. }, Identity { .. }) => true,
        (Hash { buckets: new, .. }, Hash { buckets: old, .. }) => new == old,
        (Bucketized { boundaries: new, .. }, Bucketized { boundaries: old, .. }) => new == old,
        (ColumnKind::Vocabulary(new), ColumnKind::Vocabulary(old)) => words(new).starts_with(words(old)),
        (
            Crossed { keys, buckets, hash_key },
            Crossed { keys: old_keys, buckets: old_buckets, hash_key: old_key },
        ) => {
            let same = |keys: (&CrossKey, &CrossKey)| match keys {
                (&CrossKey::Column(new), &CrossKey::Column(old)) => keeps_ids(spec, new, earlier, old),
                (CrossKey::Field(new), CrossKey::Field(old)) => {
                    (&new.name, new.is_integer) == (&old.name, old.is_integer)
                }
                _ => false,
            };
            (buckets, hash_key, keys.len()) == (old_buckets, old_key, old_keys.len())
                && keys.iter().zip(old_keys).all(same)
        }
        _ => false,
    }
}
