//! The places of a row's highest values.
//!
//! NaN is neither above nor below any number, so its rank follows from the steps that a sort takes. For a row with
//! NaN, and for a result that is left unsorted, the steps here are those of TensorFlow's kernel on Linux: a binary
//! heap of the best so far, or an introsort if every value is asked for.

use std::cmp::Ordering;

use crate::tensor::Number;

/// Up to this many, the introsort leaves a range to its final insertion sort.
const SHORT: usize = 16;
/// The floats in one of the vectors that TensorFlow is built for.
const LANES: usize = 8;

/// Leaves the places of the `k` highest in `order`. Ties keep the order of their places.
pub fn highest<T: Number>(row: &[T], k: usize, is_sorted: bool, order: &mut Vec<usize>) {
    order.clear();
    order.extend(0..row.len());
    let has_nan = row.iter().any(|value| value.partial_cmp(value).is_none());
    let by_rank =
        |a: &usize, b: &usize| row[*b].partial_cmp(&row[*a]).unwrap_or(Ordering::Equal).then(a.cmp(b));
    if k <= 1 {
        let mut top = T::LOWEST;
        for &value in row {
            // A row that is shorter than a vector goes through a plain loop, which starts afresh at each NaN.
            if value > top || row.len() < LANES && value.partial_cmp(&top).is_none() {
                top = value;
            }
        }
        order.clear();
        order.push(row.iter().position(|&value| value == top).unwrap_or(0));
    } else if k < row.len() && (has_nan || !is_sorted) {
        by_heap(order, k, is_sorted, &|a, b| by_rank(&a, &b).is_lt());
    } else if has_nan {
        introsort(order, &|a, b| row[a] > row[b]);
        for ties in order.chunk_by_mut(|&a, &b| row[a] == row[b]) {
            ties.sort_unstable();
        }
    } else {
        if k < row.len() {
            order.select_nth_unstable_by(k, by_rank);
        }
        order[..k].sort_unstable_by(by_rank);
    }
    order.truncate(k);
}

/// Whether one place ranks before another.
type Before<'a> = &'a dyn Fn(usize, usize) -> bool;

/// Moves the best `k` places to the front. The heap has the worst of them at its root.
fn by_heap(order: &mut [usize], k: usize, is_sorted: bool, before: Before) {
    make_heap(&mut order[..=k], before);
    pop_heap(&mut order[..=k], before);
    let (heap, others) = order.split_at_mut(k);
    for &place in &others[1..] {
        if before(place, heap[0]) {
            pop_heap(heap, before);
            heap[k - 1] = place;
            sift_up(heap, k - 1, 0, before);
        }
    }
    if is_sorted {
        sort_heap(heap, before);
    }
}

fn sift_up(heap: &mut [usize], mut at: usize, top: usize, before: Before) {
    while at > top && before(heap[(at - 1) / 2], heap[at]) {
        heap.swap(at, (at - 1) / 2);
        at = (at - 1) / 2;
    }
}

/// The item at `top` sinks to a leaf without being compared, and then rises to its place.
fn sift_down(heap: &mut [usize], top: usize, before: Before) {
    let mut at = top;
    while 2 * at + 1 < heap.len() {
        let left = 2 * at + 1;
        let takes_left = left + 1 == heap.len() || before(heap[left + 1], heap[left]);
        let child = if takes_left { left } else { left + 1 };
        heap.swap(at, child);
        at = child;
    }
    sift_up(heap, at, top, before);
}

fn make_heap(heap: &mut [usize], before: Before) {
    for parent in (0..heap.len() / 2).rev() {
        sift_down(heap, parent, before);
    }
}

/// Moves the root to the end, and leaves the others a heap.
fn pop_heap(heap: &mut [usize], before: Before) {
    let last = heap.len() - 1;
    heap.swap(0, last);
    sift_down(&mut heap[..last], 0, before);
}

fn sort_heap(heap: &mut [usize], before: Before) {
    for length in (2..=heap.len()).rev() {
        pop_heap(&mut heap[..length], before);
    }
}

fn introsort(order: &mut [usize], before: Before) {
    partition_ranges(order, 2 * order.len().ilog2(), before);
    for next in 1..order.len() {
        let mut place = next;
        if next < SHORT && before(order[next], order[0]) {
            place = 0;
        }
        while place > 0 && before(order[next], order[place - 1]) {
            place -= 1;
        }
        order[place..=next].rotate_right(1);
    }
}

/// Quicksort down to short ranges, and heapsort below `depth` levels.
fn partition_ranges(order: &mut [usize], depth: u32, before: Before) {
    if order.len() <= SHORT {
        return;
    }
    if depth == 0 {
        make_heap(order, before);
        return sort_heap(order, before);
    }
    order.swap(0, median_of_three(order, before));
    let pivot = order[0];
    let mut low = 1;
    let mut high = order.len();
    loop {
        while low < order.len() && before(order[low], pivot) {
            low += 1;
        }
        high -= 1;
        while before(pivot, order[high]) {
            high -= 1;
        }
        if low >= high {
            break;
        }
        order.swap(low, high);
        low += 1;
    }
    let (first, second) = order.split_at_mut(low);
    partition_ranges(second, depth - 1, before);
    partition_ranges(first, depth - 1, before);
}

/// Which of the second, the middle and the last item is the pivot.
fn median_of_three(order: &[usize], before: Before) -> usize {
    let [a, b, c] = [1, order.len() / 2, order.len() - 1];
    let precedes = |x: usize, y: usize| before(order[x], order[y]);
    let [earlier, later] = if precedes(a, b) { [a, b] } else { [b, a] };
    if precedes(later, c) {
        later
    } else if precedes(earlier, c) {
        c
    } else {
        earlier
    }
}
