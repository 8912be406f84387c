"""The figures that the paper reports (Hsu, Rafieioskouei and Bonakdarpour, arXiv 2504.04675).

By study and episode budget, then by case and the paper's name for a method. Each entry has the
study's measures in order. "bound" is the paper's word for reaching its limit of steps.
"""

_CQ = ("CQ", "CQ + shield", "CQ + HypRL")
_PPO, _DQN = ("PPO", "PPO + HypRL"), ("DQN", "DQN + HypRL")


def _create_rows(methods: tuple[str, ...], *figures: str) -> dict[str, list[str]]:
    return {method: row.split() for method, row in zip(methods, figures, strict=True)}


PAPER_RESULTS = {
    ("wildfire", 5000): {
        "size 3": _create_rows(_PPO, "2.5 33.43 787.03", "2.30 18.94 143.55"),
        "size 5": _create_rows(_PPO, "4.2 62.7 bound", "2.1 59.5 8057.5"),
        "size 8": _create_rows(_PPO, "11.2 16801.8 bound", "6.94 4149.6 386.2"),
        "size 10": _create_rows(_PPO, "10.9 bound 29023.6", "5.3 21272.8 570.3"),
    },
    ("navigation", 1000): {
        "isr, 2 agents": _create_rows(_CQ, "27.95 0.19", "17.40 0", "7.58 0.25"),
        "pentagon, 2 agents": _create_rows(_CQ, "36.46 0.28", "75.20 0", "11.90 0.53"),
        "suny, 2 agents": _create_rows(_CQ, "11.99 0.01", "11.50 0", "12.48 0"),
        "mit, 2 agents": _create_rows(_CQ, "41.28 0.20", "33.46 0", "23.20 0"),
        "isr, 3 agents": _create_rows(_CQ, "98.79 12.68", "bound 0", "74.18 7.78"),
        "pentagon, 3 agents": _create_rows(_CQ, "97.15 16.46", "bound 0", "78.82 10.92"),
        "suny, 3 agents": _create_rows(_CQ, "84.89 0.63", "82.35 0", "44.95 0.71"),
        "mit, 3 agents": _create_rows(_CQ, "96.96 2.83", "bound 0", "71.53 1.58"),
    },
    ("treasure", 500): {
        "ten treasures": _create_rows(
            _PPO + _DQN, "4.31 0.17", "22.93 0.91", "1.08 0.05", "4.12 0.14"
        )
    },
    ("treasure", 1000): {
        "ten treasures": _create_rows(
            _PPO + _DQN, "3.22 0.12", "23.97 1.12", "1.45 0.02", "4.43 0.21"
        )
    },
}
