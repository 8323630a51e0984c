# %% From a DataFrame to a confusion matrix and an explanation.
# Run it as a script, or cell by cell in an editor or a notebook. It downloads nothing.
import pandas as pd
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import train_test_split

import sentilab
from sentilab.data.demo import load_demo

# %% Synthetic reviews. For your own: reviews = pd.read_csv("reviews.csv")
demo = load_demo(seed=0)
labels = [demo.labels[target] for target in demo.train.targets]
reviews = pd.DataFrame({"text": demo.train.texts, "label": labels})
train, test = train_test_split(reviews, stratify=reviews.label, random_state=0)

# %% Train.
model = sentilab.TextClassifier(overrides={"tokenizer": "trained"}, verbose=True)
model.fit(train.text, train.label)
print(f"Accuracy: {model.score(test.text, test.label):.1%}\n")

# %% Rows are the true classes, and columns the predicted ones.
counts = confusion_matrix(test.label, model.predict(test.text), labels=model.classes_)
print(pd.DataFrame(counts, index=model.classes_, columns=model.classes_), "\n")

# %% A word's score is how far the log-odds of the answer fall without it.
text = "The plot was dull, but the acting was wonderful."
print(model.predict([text])[0])
print(pd.DataFrame(model.predictor_.explain(text))[["word", "score"]].round(2))
