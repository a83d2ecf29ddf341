"""Measure how often a steered face has the requested age and gender.

python benchmarks/steering.py
"""

from extswap import ExtSwap

FIRST_SEED, SEED_COUNT = 1000, 50
AGE_RANGES = [None, (5, 12), (20, 30), (40, 50), (60, 70), (75, 90)]


def measure_match_rate(library: ExtSwap, gender: str, age_range: tuple[int, int] | None) -> float:
    min_age, max_age = age_range or (0, 200)
    faces = library.generate_many(SEED_COUNT, FIRST_SEED, gender=gender, age=age_range)
    match_count = sum(
        min_age <= face.age <= max_age and (face.gender > 0.5) == (gender == "male")
        for face in faces
    )
    return match_count / SEED_COUNT


def main() -> None:
    library = ExtSwap()
    headings = [f"{ages[0]} to {ages[1]}" if ages else "any" for ages in AGE_RANGES]
    print(f"| Age | {' | '.join(headings)} |")
    print("|---" * (1 + len(AGE_RANGES)) + "|")
    for gender in ("female", "male"):
        cells = [f"{measure_match_rate(library, gender, ages):.0%}" for ages in AGE_RANGES]
        print(f"| {gender} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
