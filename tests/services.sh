# shellcheck shell=bash
# Starts what the suites need, on loopback only, and stops it when the calling script ends.
# Source it from the repository's root.

tools=${TIDEMARK_TEST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/tidemark-tests}
scratch=$(mktemp -d)
chmod 755 "$scratch"
stop_commands=()

stop_services() {
  for command in ${stop_commands[@]+"${stop_commands[@]}"}; do eval "$command" >/dev/null 2>&1 || true; done
  rm -rf "$scratch"
}
trap stop_services EXIT

free_port() {
  python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

wait_until() {
  for _ in $(seq 240); do "$@" >/dev/null 2>&1 && return; sleep 0.5; done
  echo "gave up waiting for: $1" >&2
  return 1
}

# One certificate serves both servers. Clients trust it through SSL_CERT_FILE, so TLS is verified.
make_certificate() {
  openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost \
    -addext 'subjectAltName=DNS:localhost,IP:127.0.0.1' \
    -keyout "$scratch/key.pem" -out "$scratch/cert.pem" 2>/dev/null
  export TIDEMARK_TEST_CERTIFICATE=$scratch/cert.pem
}

# Installs Python packages into one private environment and puts it on PATH.
python_tools() {
  [ -x "$tools/python/bin/pip" ] || python3 -m venv "$tools/python" || return
  "$tools/python/bin/pip" install --quiet --disable-pip-version-check "$@" || return
  export PATH=$tools/python/bin:$PATH
}

start_azurite() {
  local azurite=$tools/node_modules/.bin/azurite blob queue
  [ -x "$azurite" ] || npm install --silent --no-audit --no-fund --prefix "$tools" azurite@3.35.0 || return
  blob=$(free_port) queue=$(free_port)
  "$azurite" --silent --location "$scratch/azurite" --disableTelemetry --skipApiVersionCheck \
    --oauth basic --cert "$scratch/cert.pem" --key "$scratch/key.pem" \
    --blobHost 127.0.0.1 --blobPort "$blob" --queueHost 127.0.0.1 --queuePort "$queue" \
    --tableHost 127.0.0.1 --tablePort "$(free_port)" >"$scratch/azurite.log" 2>&1 &
  stop_commands+=("kill $!")
  wait_until grep -q 'Queue service is successfully listening' "$scratch/azurite.log" || return
  export TIDEMARK_TEST_BLOB=https://127.0.0.1:$blob/devstoreaccount1
  export TIDEMARK_TEST_QUEUE=https://127.0.0.1:$queue/devstoreaccount1
}

start_sql_server() {
  docker info >/dev/null 2>&1 || return
  local port container
  port=$(free_port)
  container=$(docker run --detach --rm --publish "127.0.0.1:$port:1433" --env ACCEPT_EULA=Y \
    --env "MSSQL_SA_PASSWORD=$1" mcr.microsoft.com/mssql/server:2022-latest) || return
  stop_commands+=("docker stop $container")
  wait_until docker exec "$container" /opt/mssql-tools18/bin/sqlcmd -C -U sa -P "$1" -Q 'SELECT 1' || return
  export TIDEMARK_TEST_SQL="Server=127.0.0.1,$port;User ID=sa;Password=$1;TrustServerCertificate=true"
  export TIDEMARK_TEST_SQL_RESTART="docker restart --time 0 $container"
}

start_babelfish() {
  local config bin='' data=$scratch/babelfish port as=()
  while read -r config; do
    [ -e "$("$config" --pkglibdir)/babelfishpg_tds.so" ] && bin=$("$config" --bindir) && break
  done < <(type -ap pg_config)
  [ -n "$bin" ] || return
  port=$(free_port)
  mkdir "$data"
  install -m 600 "$scratch/key.pem" "$scratch/cert.pem" "$data"
  # PostgreSQL refuses to run as root.
  if [ "$(id -u)" = 0 ]; then as=(runuser -u nobody --) && chown -R nobody "$data"; fi
  local control=(env -C "$data" ${as[@]+"${as[@]}"} "$bin/pg_ctl" --silent -D "$data/db" -l "$data/log")
  "${control[@]}" initdb -o '-U admin -E UTF8 --locale=C.UTF-8 --auth-local=trust --auth-host=md5' || return
  cat >>"$data/db/postgresql.conf" <<SETTINGS
listen_addresses = '127.0.0.1'
port = $(free_port)
unix_socket_directories = '$data'
max_connections = 200
max_locks_per_transaction = 512
shared_buffers = 1GB
work_mem = 64MB
max_wal_size = 8GB
fsync = off
ssl = on
ssl_cert_file = '$data/cert.pem'
ssl_key_file = '$data/key.pem'
shared_preload_libraries = 'babelfishpg_tds'
babelfishpg_tds.listen_addresses = '127.0.0.1'
babelfishpg_tds.port = $port
babelfishpg_tsql.database_name = 'babelfish'
SETTINGS
  "${control[@]}" start || return
  stop_commands+=("${control[*]@Q} stop -m immediate")
  local psql=("$bin/psql" --quiet -v ON_ERROR_STOP=1 -h "$data" -p "$(sed -n 4p "$data/db/postmaster.pid")" -U admin)
  "${psql[@]}" postgres \
    >"$scratch/babelfish.log" 2>&1 <<SQL || { cat "$scratch/babelfish.log" >&2; return 1; }
CREATE USER tester WITH SUPERUSER CREATEDB CREATEROLE PASSWORD '$1' INHERIT;
CREATE DATABASE babelfish OWNER tester;
\\c babelfish
CREATE EXTENSION babelfishpg_tds CASCADE;
GRANT ALL ON SCHEMA sys TO tester;
ALTER DATABASE babelfish SET babelfishpg_tsql.migration_mode = 'multi-db';
\\c babelfish
CALL sys.initialize_babelfish('tester');
ANALYZE;
SQL
  export TIDEMARK_TEST_SQL="Server=localhost,$port;User ID=tester;Password=$1"
  export TIDEMARK_TEST_PSQL="${psql[*]@Q} babelfish"
  export TIDEMARK_TEST_SQL_RESTART="${control[*]@Q} restart -m immediate"
}

start_tsql() {
  local password
  password=Tm1-$(openssl rand -hex 12)
  [ -n "${TIDEMARK_TEST_SQL:-}" ] || start_sql_server "$password" || start_babelfish "$password"
}
