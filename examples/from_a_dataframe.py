"""This example trains on a DataFrame, prints a confusion matrix and explains a prediction.

Run it as a script, or cell by cell in an editor or a notebook. It downloads nothing.
"""

# %% Import the libraries.
import pandas as pd
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import train_test_split

import sentilab
from sentilab.data.demo import load_demo

# %% Make synthetic reviews. To use your own, write reviews = pd.read_csv("reviews.csv").
demo = load_demo(seed=0)
labels = [demo.labels[target] for target in demo.train.targets]
reviews = pd.DataFrame({"text": demo.train.texts, "label": labels})
train, test = train_test_split(reviews, stratify=reviews.label, random_state=0)

# %% Train a classifier, and score it on the test rows.
model = sentilab.TextClassifier(overrides={"tokenizer": "trained"}, verbose=True)
model.fit(train.text, train.label)
print(f"Accuracy: {model.score(test.text, test.label):.1%}\n")

# %% Print the confusion matrix. Its rows are true classes, and its columns are predicted classes.
counts = confusion_matrix(test.label, model.predict(test.text), labels=model.classes_)
print(pd.DataFrame(counts, index=model.classes_, columns=model.classes_), "\n")

# %% Explain a prediction. A word's score is the fall in the label's log-odds when it is masked.
text = "The plot was dull, but the acting was wonderful."
print(model.predict([text])[0])
print(pd.DataFrame(model.predictor_.explain(text))[["word", "score"]].round(2))
