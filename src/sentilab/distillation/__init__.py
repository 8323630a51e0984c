"""This package trains a model on the answers of a teacher, which `teacher=RUN` names.

That is knowledge distillation (Hinton et al. 2015), and the new model is called the student.
`settings.py` gives the student its teacher's task and classes. `teaching.py` has the teacher label
the unlabeled texts, and compares the two models afterwards. Any recipe then trains as usual.
"""
