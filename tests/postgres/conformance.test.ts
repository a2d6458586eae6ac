import { conformance } from '../durable/conformance';
import { usePostgres } from './backend';

describe('PostgresQueue', () => conformance(usePostgres().backend));

describe('PostgresQueue behind PgBouncer in transaction mode', () =>
  conformance(usePostgres({ isPooled: true }).backend));
