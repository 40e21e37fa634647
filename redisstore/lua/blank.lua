-- Empties the answer, for an outcome that has no figures.
wait, room, moreAfter, resetAfter, change, commit = 0, 0, 0, 0, 0, nil
inUse, granted = 0, 0
