"""Allocate arms and treatment sequences. The result depends only on the seed and the enrolment order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from protocol.design.schema import ProtocolDefinition, Treatment


class Allocation(NamedTuple):
    position: int  # 0-based index in enrolment order
    arm: str
    is_placebo: bool
    target_g_per_l: float
    rank: int  # 0-based index within the arm
    sequence: tuple[str, ...] = ()  # a crossover's treatment order, which is then also the arm's name


def allocate_participant(plan: ProtocolDefinition, seed: int, position: int) -> Allocation:
    """Allocate enrolment `position` by permuted blocks.

    A block holds each arm and target `arm.places` times or, in a crossover, each treatment sequence once.
    """
    if plan.treatments:
        orders = make_williams_square([treatment.name for treatment in plan.treatments])
        block, index = divmod(position, len(orders))
        order = orders[np.random.default_rng([seed, 0, block]).permutation(len(orders))[index]]
        return Allocation(position, " > ".join(order), False, 0.0, position, tuple(order))
    slots = [(arm, target) for arm in plan.arms for target in (arm.targets_g_per_l or [0.0]) * arm.places]
    block, index = divmod(position, len(slots))
    shuffled = [
        slots[slot_index] for slot_index in np.random.default_rng([seed, 0, block]).permutation(len(slots))
    ]
    arm, target = shuffled[index]
    in_arm = [other is arm for other, _ in shuffled]
    return Allocation(position, arm.name, arm.placebo, target, block * sum(in_arm) + sum(in_arm[:index]))


def amend_target(
    allocation: Allocation, enrolment_plan: ProtocolDefinition, plan: ProtocolDefinition
) -> Allocation:
    """Return `allocation` with the target at the same index of its parallel arm in the amended `plan`."""
    if not allocation.target_g_per_l:
        return allocation
    old_targets, targets = (
        next(arm.targets_g_per_l for arm in version.arms if arm.name == allocation.arm)
        for version in (enrolment_plan, plan)
    )
    return allocation._replace(target_g_per_l=targets[old_targets.index(allocation.target_g_per_l)])


def get_visit_treatment(
    plan: ProtocolDefinition, allocation: Allocation, visit_number: int
) -> Treatment | None:
    """Return the treatment for the 1-based `visit_number`.

    A visit with no drink has no treatment, unless the protocol has no drinks at all.
    """
    dosed_visit_numbers = [number for number, planned in enumerate(plan.calendar, 1) if planned.has_drink]
    if dosed_visit_numbers and visit_number not in dosed_visit_numbers:
        return None
    if allocation.sequence:
        return next(
            treatment
            for treatment in plan.treatments
            if treatment.name == allocation.sequence[dosed_visit_numbers.index(visit_number)]
        )
    arm, is_placebo, target_g_per_l = allocation.arm, allocation.is_placebo, allocation.target_g_per_l
    return Treatment.model_construct(name=arm, placebo=is_placebo, target_g_per_l=target_g_per_l)


def get_track_order(tracks: Sequence[str], seed: int, order_index: int) -> list[str]:
    """Return the row of a shuffled Williams square that `order_index` selects, cycling through the rows."""
    rows = make_williams_square(tracks)
    return rows[int(np.random.default_rng([seed, 1]).permutation(len(rows))[order_index % len(rows)])]


def make_williams_square(names: Sequence[str]) -> list[list[str]]:
    """Return orders of `names` balanced for position and predecessor. An odd count needs two squares."""
    count = len(names)
    first_row = [(step + 1) // 2 if step % 2 else -(step // 2) for step in range(count)]
    rows = [[names[(first + shift) % count] for first in first_row] for shift in range(count)]
    return rows + [row[::-1] for row in rows] if count % 2 else rows
