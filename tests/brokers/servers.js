// Private brokers on loopback, for the tests and the benchmarks. Each function resolves with
// `{ url, stop, restart }`, and RabbitMQ's also with `ctl`, which runs rabbitmqctl. A broker named
// in the environment is not ours to restart or to configure.
const { execFile, spawn } = require('node:child_process');
const { once } = require('node:events');
const { mkdtempSync, rmSync, writeFileSync } = require('node:fs');
const { createServer } = require('node:net');
const { tmpdir } = require('node:os');
const { dirname, join } = require('node:path');
const { promisify } = require('node:util');

const HOST = '127.0.0.1';
// The command on Debian's PATH is a wrapper, which switches to the system's user and folders.
const RABBITMQ_SERVER = process.env.RABBITMQ_SERVER ?? '/usr/lib/rabbitmq/bin/rabbitmq-server';
const MOTO_SERVER = process.env.MOTO_SERVER ?? 'moto_server';

async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, HOST));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return ports;
}

/**
 * Resolves, once the program has printed its readiness line, with a function that kills it. The
 * function's `match` is that of the line.
 */
function launch(command, args, env, readiness, { signal = 'KILL', ...options } = {}) {
  // The shell kills the program when its input ends, so a test run that dies leaves no broker.
  const guard = `exec 3<&0; "$@" & pid=$!; { read _ <&3; kill -${signal} $pid; } >/dev/null 2>&1 & wait $pid`;
  const child = spawn('sh', ['-c', guard, 'sh', command, ...args], {
    ...options,
    env: { ...process.env, ...env },
  });
  const exited = once(child, 'exit');
  let output = '';
  return new Promise((resolve, reject) => {
    const read = (text) => {
      output = (output + text).slice(-10_000);
      const match = readiness.exec(output);
      if (match) resolve(Object.assign(() => (child.stdin.end(), exited), { match }));
    };
    child.stdout.on('data', read);
    child.stderr.on('data', read);
    exited.then(() => reject(new Error(`${command} did not start. Is it installed?\n${output}`)));
  });
}

async function supervise(url, folder, start, stopOthers) {
  const cleanUp = async () => {
    await stopOthers?.();
    rmSync(folder, { recursive: true, maxRetries: 5 });
  };
  let kill = await start().catch((error) => cleanUp().then(() => Promise.reject(error)));
  return {
    url,
    restart: async () => void (kill = await kill().then(start)),
    stop: () => kill().then(cleanUp),
  };
}

async function startRedis(url = process.env.REDIS_URL, { isCluster = false } = {}) {
  if (url) return { url, stop() {} };
  const folder = mkdtempSync(join(tmpdir(), 'rx-drain-redis-'));
  const [port, busPort] = await freePorts(2);
  const flags = `--bind ${HOST} --port ${port} --appendonly yes --appendfsync always`.split(' ');
  if (isCluster) {
    flags.push(
      '--cluster-enabled',
      'yes',
      '--cluster-port',
      busPort,
      '--cluster-announce-ip',
      HOST,
    );
  }
  const start = () => launch('redis-server', [...flags, '--dir', folder], {}, /Ready to accept/);
  return supervise(`redis://${HOST}:${port}`, folder, start);
}

async function startRabbit(url = process.env.RABBITMQ_URL) {
  if (url) return { url, stop() {} };
  const folder = mkdtempSync(join(tmpdir(), 'rx-drain-rabbitmq-'));
  const [port, distributionPort, epmdPort] = await freePorts(3);
  writeFileSync(join(folder, 'plugins'), '[].');
  // RabbitMQ 4's limit on a message, so that one test serves every version.
  const settings = [`listeners.tcp.1 = ${HOST}:${port}`, `max_message_size = ${2 ** 24}`];
  writeFileSync(join(folder, 'rabbitmq.conf'), settings.join('\n') + '\n');
  const env = {
    HOME: folder,
    ERL_EPMD_ADDRESS: HOST,
    ERL_EPMD_PORT: epmdPort,
    RABBITMQ_NODENAME: `rx-drain-${port}@localhost`,
    RABBITMQ_DIST_PORT: distributionPort,
    RABBITMQ_CONFIG_FILE: join(folder, 'rabbitmq.conf'),
    RABBITMQ_ENABLED_PLUGINS_FILE: join(folder, 'plugins'),
    RABBITMQ_MNESIA_BASE: join(folder, 'data'),
    RABBITMQ_LOG_BASE: join(folder, 'log'),
    RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS:
      '-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +sbwt none',
    // With this the script replaces itself with the server, so that a kill reaches it.
    RUNNING_UNDER_SYSTEMD: 'true',
  };
  const stopEpmd = await launch('epmd', ['-d'], env, /epmd running/);
  const start = () => launch(RABBITMQ_SERVER, [], env, /completed with \d+ plugins/);
  const server = await supervise(`amqp://${HOST}:${port}`, folder, start, stopEpmd);
  const ctl = (...args) =>
    promisify(execFile)(join(dirname(RABBITMQ_SERVER), 'rabbitmqctl'), args, {
      env: { ...process.env, ...env },
    });
  // The broker saves its list of quorum queues up to a second after one is created. If it is killed
  // before that, the queue comes back without a leader, and never answers a consumer.
  const restart = () => ctl('eval', '[dets:sync(T) || T <- dets:all()].').then(server.restart);
  return { ...server, restart, ctl };
}

async function startNats() {
  const folder = mkdtempSync(join(tmpdir(), 'rx-drain-nats-'));
  const [port] = await freePorts(1);
  const flags = ['-js', '-a', HOST, '-p', port, '-sd', folder];
  const env = { PATH: `${process.env.PATH}:/usr/sbin` };
  const start = () => launch('nats-server', flags, env, /Server is ready/);
  return supervise(`nats://${HOST}:${port}`, folder, start);
}

/** An emulator of SQS, which keeps its queues in memory. It resolves with `{ url, stop }`. */
async function startMoto() {
  const [port] = await freePorts(1);
  const env = { AWS_EC2_METADATA_DISABLED: 'true' };
  const stop = await launch(MOTO_SERVER, ['-H', HOST, '-p', port], env, /Running on http/);
  return { url: `http://${HOST}:${port}`, stop };
}

/** librdkafka's mock cluster, which lives inside kcat. It resolves with `{ url, stop }`. */
async function startMockKafka() {
  // kcat demands an address, which the mock replaces with one of its own choice.
  const [unused] = await freePorts(1);
  const flags = `-b ${HOST}:${unused} -X test.mock.num.brokers=1 -C -t keepalive`.split(' ');
  const stop = await launch('kcat', flags, {}, /replaced with (\S+)\s/);
  return { url: stop.match[1], stop };
}

module.exports = {
  HOST,
  freePorts,
  launch,
  supervise,
  startMockKafka,
  startMoto,
  startNats,
  startRabbit,
  startRedis,
};
