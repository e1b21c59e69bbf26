"""Face tracking in a stream: tracks, face ids, the search schedule and the pupil filter."""
