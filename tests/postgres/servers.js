// A private PostgreSQL and PgBouncer on loopback, for the tests and the benchmarks. Each function
// resolves with `{ url, stop, restart }`. POSTGRES_BIN names the folder of another PostgreSQL.
const { execFileSync } = require('node:child_process');
const { chownSync, existsSync, mkdtempSync, readdirSync, writeFileSync } = require('node:fs');
const { tmpdir } = require('node:os');
const { join } = require('node:path');
const { HOST, freePorts, launch, supervise } = require('../brokers/servers.js');

/** Debian keeps the server's programs off the PATH. */
function programOf(name) {
  const debian = '/usr/lib/postgresql';
  const newest = existsSync(debian) && Math.max(...readdirSync(debian).map(Number));
  return join(process.env.POSTGRES_BIN ?? (newest ? `${debian}/${newest}/bin` : ''), name);
}

/** Neither server runs as root. */
function newHome(name) {
  const cwd = mkdtempSync(join(tmpdir(), `rx-drain-${name}-`));
  if (process.getuid?.() !== 0) return { cwd };
  const [uid, gid] = ['-u', '-g'].map((flag) => Number(execFileSync('id', [flag, 'postgres'])));
  chownSync(cwd, uid, gid);
  return { cwd, uid, gid };
}

/** Its `restart` is a crash: SIGQUIT ends every process at once, and the next start recovers. */
async function startPostgres() {
  const home = newHome('postgres');
  const [port] = await freePorts(1);
  const cluster = '-D data -U postgres -A trust -E UTF8 --no-locale --no-sync'.split(' ');
  execFileSync(programOf('initdb'), cluster, home);
  const flags = ['-D', 'data', '-h', HOST, '-p', port, '-k', home.cwd];
  flags.push('-c', 'max_prepared_transactions=1');
  const start = () =>
    launch(programOf('postgres'), flags, {}, /ready to accept/, { ...home, signal: 'QUIT' });
  return supervise(`postgres://postgres@${HOST}:${port}/postgres`, home.cwd, start);
}

/** In transaction mode, with fewer connections to the server than any pool has to it. */
async function startBouncer(serverUrl) {
  const home = newHome('pgbouncer');
  const [port] = await freePorts(1);
  const settings = `[databases]
* = host=${HOST} port=${new URL(serverUrl).port} user=postgres
[pgbouncer]
listen_addr = ${HOST}
listen_port = ${port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
`;
  writeFileSync(join(home.cwd, 'pgbouncer.ini'), settings);
  const env = { PATH: `${process.env.PATH}:/usr/sbin` };
  const start = () => launch('pgbouncer', ['pgbouncer.ini'], env, /process up/, home);
  return supervise(`postgres://postgres@${HOST}:${port}/postgres`, home.cwd, start);
}

module.exports = { startBouncer, startPostgres };
