#!/usr/bin/env bash
# Made format_2.tar.zst, with the `absrl` command of commit ecded50 on the path.
# Usage: make_format_2.sh ARCHIVE
set -euo pipefail
archive=$(realpath "$1")
cd "$(mktemp -d)"
printf 'S..#...\n...#.F.\n.......\n...#...\n.#####.\n......G\n' > rooms.txt
printf 'S......\n...#.F.\n...#...\n...#...\n.#####.\n......G\n' > rooms_edited.txt
printf 'rules: wumpus\nslip: 0.2\nS....\n.#.H.\n.....\n...#G\n' > slip.txt
printf '{"variables": ["row", "col", "flag1"], "regions": [[[0, 0, 0], [0, 1, 0]], [[1, 0, 0]]]}' > regions.json

for method in topology uniform sweeping q cat; do
  absrl run rooms.txt --method "$method" --out "$method"
done
absrl run slip.txt --method topology --set learner=q --episodes 100 --out topology-slip
absrl run rooms.txt --method uniform --preset paper --set explore_episodes=20 --episodes 50 --out uniform-paper
absrl run slip.txt --method cat --preset paper --episodes 300 --out cat-paper
absrl run gym:CartPole-v1 --method cat --set step_limit=1500 --out cat-cartpole
absrl run gym:FrozenLake-v1 --method sweeping --episodes 50 --out sweeping-lake
absrl run rooms.txt --method q --abstraction regions.json --episodes 30 --out q-regions
absrl run rooms_edited.txt --from topology --out topology-continued
absrl sweep rooms.txt slip.txt --method topology --method cat --seeds 2 --set step_limit=2000 --out sweep

sed -i "s|$PWD|/mazes|g" ./*/run.json sweep/sweep.json
python3 -m tarfile --create "$archive" ./*
