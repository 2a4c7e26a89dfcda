"""Cohorts, the HDF5 store, readers, sample sheets and the simulator."""
