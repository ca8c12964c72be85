"""From a network and tokenised texts to answers and their scores."""
