"""Models that scikit-learn fits, and whose hyperparameters are searched.

scikit-learn only fits them. Prediction is implemented here, so a stored model is plain arrays and
does not depend on the scikit-learn release that produced it.
"""
