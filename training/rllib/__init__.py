"""The only package that imports Ray: RLlib algorithms, runners and learners around a trainer."""
