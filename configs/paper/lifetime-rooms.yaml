# Zheng et al. (2020) on Empty Rooms: 200 episodes of up to 100 steps, on a map of our own
extends: paper/lifetime-abc
total_steps: 614_400_000
env:
  id: lirpg/Rooms-v0
  kwargs:
    observation: planes
    max_steps: 100
    map:
      - ".....#....."
      - ".....#....."
      - "..S........"
      - ".....#....."
      - ".....#....."
      - "##.#####.##"
      - ".....#....."
      - ".....#....."
      - "..........."
      - ".....#....."
      - ".....#....."
lifetime.episodes: 200
a2c.rollout_steps: 8
