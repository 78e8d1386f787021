# PPO with and without E3B, on four rooms of MiniGrid.
name: minigrid-rooms
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  preset: {value: ppo/minigrid-e3b}
  intrinsic.kind: {values: [e3b, none]}
  seed: {min: 0, max: 4}
