"""The two-class C-SVM's dual, for a batch of problems, solved to 1e-8 in float64.

A problem's variables are its `duals`, alpha × sign. They minimise dualsᵀ K duals / 2 − signsᵀ duals, and sum to
zero. Each lies between zero and its `limit`, which is the sample's sign times its cost. A sample with a limit of
zero takes no part. Arrays are problems × samples, on either device.
"""
