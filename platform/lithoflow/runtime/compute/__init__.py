"""Execution on Ray: sessions, resources, Data, Tune, Train and the Jobs API."""
