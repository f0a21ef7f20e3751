"""
A prior from a language model
=============================

Ask a small instruction-tuned model which AAL regions are affiliated, and compare its answers with the prior that
skconn ships. This needs ``pip install transformers`` and downloads the model, so the gallery does not run it.
"""

import numpy as np
from transformers import AutoModelForCausalLM, AutoTokenizer

from skconn.priors import aal_prior, prior_from_language_model

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# %%
# Any function from a question to an answer will do.
tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")


def ask(question):
    # A small model spends its tokens on restating the question, unless its reply already starts as a list.
    chat = [{"role": "user", "content": question}, {"role": "assistant", "content": "The regions are:\n1."}]
    tokens = tokenizer.apply_chat_template(chat, continue_final_message=True, return_dict=True, return_tensors="pt")
    reply = model.generate(**tokens, max_new_tokens=24, do_sample=False)
    return tokenizer.decode(reply[0, tokens["input_ids"].shape[1] :], skip_special_tokens=True)


shipped = aal_prior()
result = prior_from_language_model(shipped.index, ask, atlas="Automated Anatomical Labeling (AAL)", verbose=1)

# %%
# Read what could not be matched before you rely on a prior.
print(result.answers["Precentral_L"])
print("Not matched:", result.unmatched.get("Precentral_L"))
print(f"{len(result.unanswered)} of {len(shipped)} answers name no other region")

pairs = np.triu(result.prior, 1) > 0
print(f"{pairs.sum()} affiliated pairs, of which {shipped.to_numpy()[pairs].sum():.0f} are in the shipped prior")
