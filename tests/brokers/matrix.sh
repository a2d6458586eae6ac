#!/usr/bin/env bash
# Runs the broker suites on the versions that rx-drain supports. Arguments go to Jest.
#
#   Run      bullmq   ioredis   amqplib   RabbitMQ
#   oldest   5.41.0   5         0.10.0    3.10, the system's
#   bullmq5  5        5         (only BullMQ's tests)
#   newest   latest   latest    latest    4, from conda-forge
#
# It needs `npm ci`, micromamba, and Debian's rabbitmq-server and redis-server. All else goes into a
# temporary folder.
set -euo pipefail
cd "$(dirname "$0")/../.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Each run is a copy of the project below this link, so that its own drivers are found first, also
# by the processes that the tests start.
ln -s "$PWD/node_modules" "$work/node_modules"

prepare() {
  local run=$work/$1
  mkdir "$run"
  # BullMQ brings a uuid of its own, which would otherwise be found before the project's.
  local uuid
  uuid=uuid@$(node -p "require('./package.json').dependencies.uuid")
  npm install --prefix "$run" --silent --no-save --ignore-scripts --no-audit "$uuid" "${@:2}"
  cp -r --parents src tests examples/{redis-stream,support} jest.config.js package.json tsconfig.json "$run"
}

# Silent, so that a failure is not lost among the warnings that the tests provoke.
suites() {
  echo "== $1"
  (cd "$work/$1" && "$work/node_modules/.bin/jest" --config tests/brokers/jest.config.js --silent "${@:2}")
}

prepare oldest bullmq@5.41.0 ioredis@5 amqplib@0.10.0
prepare bullmq5 bullmq@5 ioredis@5
prepare newest bullmq@latest ioredis@latest amqplib@latest
micromamba create -qy -p "$work/rabbitmq" -c conda-forge 'rabbitmq-server=4' >/dev/null

status=0
suites oldest "$@" || status=1
suites bullmq5 "$@" --passWithNoTests --testMatch '**/bullmq*.test.ts' || status=1
PATH=$work/rabbitmq/bin:$PATH RABBITMQ_SERVER=$work/rabbitmq/lib/rabbitmq/sbin/rabbitmq-server \
  suites newest "$@" || status=1
exit $status
