# The paper's three arms on its 15 Atari games, with 5 seeds: 225 runs of 50M steps.
# The paper also tunes intrinsic.weight for each game; here it is the preset's 0.01.
name: atari
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  preset:
    values: [paper/atari-a2c, paper/atari-live-bonus, paper/atari]
  env.id:
    values:
      - AlienNoFrameskip-v4
      - AmidarNoFrameskip-v4
      - AsterixNoFrameskip-v4
      - AtlantisNoFrameskip-v4
      - BeamRiderNoFrameskip-v4
      - BreakoutNoFrameskip-v4
      - DemonAttackNoFrameskip-v4
      - DoubleDunkNoFrameskip-v4
      - MsPacmanNoFrameskip-v4
      - QbertNoFrameskip-v4
      - RiverraidNoFrameskip-v4
      - RoadRunnerNoFrameskip-v4
      - SpaceInvadersNoFrameskip-v4
      - TennisNoFrameskip-v4
      - UpNDownNoFrameskip-v4
  seed:
    values: [0, 1, 2, 3, 4]
