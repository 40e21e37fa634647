-- A refusal needs no room, and stands.
if lacksRoom and (outcome == ALLOWED or correcting) then
  outcome = NO_ROOM
  --include blank
end
