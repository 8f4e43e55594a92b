"""Python loops that become loops of the graph: each gives NumPy's bytes, or is unrolled, or is refused."""

import itertools

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.errors import UnsupportedError
from rknn_sobel.graph import Carry, Scatter, trace
from rknn_sobel.graph.passes.share_storage import share_storage
from tests.conformance.random_specs.traced import compile_graph

ROLLED, UNROLLED, REFUSED = [], [], []


def as_op(function):
    return rs.op("Looping", inputs={"x": "float32[T,D]"}, outputs={"y": "float32[...]"})(function)


def case(group, *more):
    def add(function):
        group.append(pytest.param(function, *more, id=function.__name__))
        return function

    return add


def assert_as_numpy(function, lengths):
    compiled = compile_graph(as_op(function))
    for length in lengths:
        x = np.random.default_rng(length).standard_normal((length, 5), np.float32)
        np.testing.assert_array_equal(compiled(x), function(x.copy()), strict=True)


@case(ROLLED)
def iir(x):
    y = x.copy()
    for t in range(1, len(x)):
        y[t] = y[t - 1] * 0.75 + x[t]
    return y


@case(ROLLED)
def index_that_wraps_at_first(x):
    y = np.ones_like(x)
    for t in range(len(x)):
        y[t] = y[t - 1] * 0.5 + x[t]
    return y


@case(ROLLED)
def gated_unit_with_a_list(x):
    h, out = np.zeros(x.shape[1], np.float32), []
    for row in x:
        gate = 1 / (1 + abs(row + h))
        h = gate * h + (1 - gate) * row
        out.append(h)
    return np.stack(out, axis=1)


@case(ROLLED)
def list_as_the_state(x):
    ys = [x[0]]
    for row in x[::-1]:
        ys.append(ys[-1] * 0.5 + row)
        ys.append(-row)
    ys.append(x[0])
    return np.concatenate(ys[::-1]) + len(ys)


@case(ROLLED)
def running_mean(x):
    total, count, y = 0.0, 0, np.empty_like(x)
    for t, row in enumerate(x):
        total += row
        count += 1
        y[t] = total / count + t * 0.5
    return y * count + t


@case(ROLLED)
def swapping(x):
    a, b = x[0], x[-1]
    for _ in range(x.shape[0]):
        a, b = b, a + b
    return a - b


@case(ROLLED)
def double_buffer(x):
    old, new = x.copy(), np.zeros_like(x)
    for t in range(x.shape[0]):
        new[:] = old * 0.5
        new[t] += 1
        old, new = new, old
    return old + 2 * new


@case(ROLLED)
def backwards_with_steps(x):
    y = x.copy()
    for t in reversed(range(0, len(x), 2)):
        y[t] -= y[-1]
    for t in range(len(x) - 3, 0, -3):
        y[t, 1:] += y[t + 2, :-1]
    return y


@case(ROLLED)
def nested_and_triangular(x):
    y = np.zeros_like(x)
    for i in range(x.shape[0]):
        for j in range(i):
            y[i] += x[j] * (i - j)
        for d in range(x.shape[1]):
            y[:, d] *= np.where(np.arange(len(x)) > i, np.float32(0.5), 1)
    return y


@case(ROLLED)
def nested_and_swapped(x):
    a, b = x.copy(), -x
    for i in range(len(x)):
        for j in range(x.shape[1]):
            a[i, j] += b[i, j] + a[0, j]
        a, b = b, a
    return a + 3 * b


@case(ROLLED)
def nested_lists(x):
    flat, rows = [], []
    for row in x:
        inner = []
        for value in row:
            inner.append(value * 2)
            flat.append(value + 1)
        rows.append(np.array(inner))
    return np.stack(rows) + np.array(flat).reshape(x.shape)


@case(ROLLED)
def conditions_on_the_counter(x):
    y, previous = np.zeros_like(x), None
    for t in range(len(x)):
        if t > 0:
            y[t] = x[t - 1] + previous
        if t + 1 < len(x):
            y[t] -= x[t + 1]
        if t % 3 == 1:
            y[t] *= 2
        previous = y[t]
    return y


@case(ROLLED)
def python_float_and_zip(x):
    weight, total = 1.0, np.zeros_like(x[0])
    for a, b in zip(x, x[::-1], strict=True):
        total = total + weight * a * b
        weight *= 0.9
    return total / weight


@case(ROLLED)
def viterbi(x):
    cost = np.abs(np.arange(x.shape[1])[:, None] - np.arange(x.shape[1])).astype(np.float32)
    score, back = x[0], np.zeros(x.shape, np.int64)
    for t in range(1, len(x)):
        moves = score[:, None] - cost
        back[t], score = moves.argmax(0), moves.max(0) + x[t]
    path = np.zeros(len(x), np.int64)
    path[-1] = score.argmax()
    for t in range(len(x) - 2, -1, -1):
        path[t] = back[t + 1, path[t + 1]]
    return path.astype(np.float32)


@case(ROLLED)
def greedy_suppression(x):
    gone, kept = np.zeros(len(x), bool), 0
    for i in range(len(x)):
        if gone[i]:
            continue
        kept += 1
        gone |= (np.arange(len(x)) > i) & (abs(x[:, 0] - x[i, 0]) < 0.4)
    return gone.astype(np.float32) + kept


@case(ROLLED)
def suppression_that_stops(x):
    keep, count, alive = np.full(4, -1, np.int32), 0, np.ones(len(x), bool)
    for i in np.argsort(-x[:, 1]):
        if not alive[i]:
            continue
        keep[count] = i
        count += 1
        if count == 4 or x[i, 1] < -0.5:
            break
        alive &= abs(x[:, 0] - x[i, 0]) > 0.3
    return keep.astype(np.float32) * count


@case(ROLLED)
def short_loop_that_stops_on_the_data(x):
    y = x.copy()
    for step in range(6):  # noqa: B007
        if y.max() < 1:
            break
        y *= 0.7
    return y + step


@case(ROLLED)
def collapsing_repeats(x):
    labels, out, n, previous = x.argmax(1), np.zeros(len(x), np.int64), 0, -1
    for label in labels:
        if label != previous and label != 0:
            out[n] = label
            n += 1
        previous = label
    return out.astype(np.float32)


@case(ROLLED)
def comprehensions(x):
    rows = np.stack([row * t for t, row in enumerate(x)])
    return rows + sum(x[t] * x[-1 - t] for t in range(len(x)))


@case(ROLLED)
def rows_of_the_result_as_the_state(x):
    y, y1, y2 = np.empty_like(x), 0.0, 0.0
    for n in range(len(x)):
        y[n] = x[n] - 0.4 * y1 + 0.1 * y2
        y1, y2 = y[n], y1
    return y + y2


@case(ROLLED)
def view_carried_past_a_write(x):
    y = x.copy()
    previous = y[0]
    for t in range(len(x)):
        y += 1
        y[t] += previous
        previous = y[t]
    return y


@case(ROLLED)
def farthest_points(x):
    chosen, distance, far = np.zeros(40, np.float32), np.full(len(x), np.inf, np.float32), 0
    for i in range(40):
        chosen[i] = far
        distance = np.minimum(distance, abs(x - x[far]).max(1))
        far = int(distance.argmax())
    return chosen


class Cell:
    def __init__(self, first):
        self.state = {"h": first, "both": (first, first * 2)}

    def step(self, row):
        a, b = self.state["both"]
        self.state["h"], self.state["both"] = self.state["h"] * 0.5 + a, (b, row)


@case(ROLLED)
def state_in_an_object(x):
    cell = Cell(x[0])
    for row in x:
        cell.step(row)
    return cell.state["h"]


@case(ROLLED)
def thousand_steps(x):
    y = x
    for step in range(1000):
        y = y * 0.99 + x / (step + 1)
    return y


@case(ROLLED)
def wide_window(x):
    padded, total = np.pad(x, 15, mode="edge"), 0
    weights = np.arange(31 * 31, dtype=np.float32).reshape(31, 31)
    for i in range(31):
        for j in range(31):
            total = total + weights[i, j] * padded[i : i + x.shape[0], j : j + x.shape[1]]
    return total


@case(ROLLED)
def constant_written_in_place(x):
    weights, y = np.ones(1, np.float32), np.zeros_like(x)
    for t in range(len(x)):
        weights *= 0.5
        y[t] = x[t] * weights
    return y


@case(ROLLED)
def index_array_used_inside_and_after(x):
    places, y = (x[0] > 0).astype(np.int32), x[0]
    for row in x:
        y = y + row[places]
    return y + x[0][places]


@case(ROLLED)
def first_array_changed_through_the_state(x):
    first = x[0].copy()
    h = first
    for row in x:
        h += row
        h = h * 0.5 + first
    return h + first


@case(UNROLLED)
def counter_indexes_a_list(x):
    weights, y = [0.5 + at for at in range(40)], x
    for at in range(40):
        y = y * 0.5 + weights[at]
    return y


@case(UNROLLED)
def iterator_moves(x):
    numbers, y = itertools.count(), x
    for _ in range(40):
        y = y * 0.5 + next(numbers)
    return y


@case(UNROLLED)
def generator_draws(x):
    rng, y = np.random.default_rng(1), x
    for _ in range(40):
        y = y * 0.5 + rng.random()
    return y


@case(UNROLLED)
def integer_passes_64_bits(x):
    power, y = 1, x
    for _ in range(70):
        power *= 2
        y = y + x / float(power)
    return y


@case(UNROLLED)
def shape_changes(x):
    y = x[:, 0]
    for at in range(34):
        y = y + x[:, : 1 + at % 2].max(1)
    return y


@case(REFUSED, "changes `seen")
def dictionary_grows(x):
    seen, y = {}, x[0]
    for row in x:
        seen[len(seen)] = 1
        y = y + row * len(seen)
    return y


@case(REFUSED, "share memory")
def one_array_appended_again_and_again(x):
    h, out = x[0].copy(), []
    for row in x:
        h += row
        out.append(h)
    return np.stack(out)


@case(REFUSED, "share memory")
def view_of_any_row_carried_past_a_write(x):
    y = x.copy()
    previous = y[0]
    for t in range(len(x)):
        y += 1
        y[t] += previous
        previous = y[y[:, 0].argmax()]
    return y


@case(REFUSED, "another name")
def list_with_two_names(x):
    def fill(items):
        for row in x:
            items.append(row)

    out = [x[0]]
    fill(out)
    return np.stack(out)


@case(REFUSED, "shape that changes")
def growing_slice(x):
    y = np.zeros_like(x)
    for t in range(len(x)):
        y[t] = x[: t + 1].max(0)
    return y


@case(REFUSED, "leaving a loop early")
def returning_from_inside(x):
    for row in x:
        if row[0] > 0:
            return row
    return x[0]


@pytest.mark.parametrize("function", ROLLED)
def test_a_loop_stays_a_loop(function):
    graph = trace(as_op(function), shapes=[(9, 5)])
    assert any(isinstance(stage, Carry) for stage in graph.stages)
    assert graph.serves([(9, 5)])
    assert_as_numpy(function, [9] if function in (thousand_steps, wide_window) else [1, 2, 3, 9])


@pytest.mark.parametrize("function", UNROLLED)
def test_a_fixed_loop_that_cannot_roll_is_unrolled(function):
    assert not any(stage.loops for stage in trace(as_op(function), shapes=[(9, 5)]).stages)
    assert_as_numpy(function, [3])


@pytest.mark.parametrize(("function", "cause"), REFUSED)
def test_a_loop_that_cannot_be_proved_equal_is_refused(function, cause):
    with pytest.raises(UnsupportedError, match=rf"test_loops.py:\d+: .*{cause}"):
        trace(as_op(function), shapes=[(9, 5)])


def test_one_graph_serves_a_loop_that_never_runs():
    assert trace(as_op(iir), shapes=[(9, 5)]).serves([(1, 5)])


def test_an_inner_loop_writes_where_the_outer_one_does():
    graph = trace(as_op(nested_and_triangular), shapes=[(9, 5)])
    homes = share_storage(graph)
    whole = [stage for stage in graph.stages if stage.loops and len(stage.shape) == 2]
    assert len({homes[stage] for stage in whole}) == 1


def test_assigning_a_row_costs_a_row():
    graph = trace(as_op(iir), shapes=[(9, 5)])
    (scatter,) = (stage for stage in graph.stages if isinstance(stage, Scatter))
    assert scatter.is_unique and scatter.place.op == "index" and len(scatter.over) == 1
    assert scatter in share_storage(graph)
