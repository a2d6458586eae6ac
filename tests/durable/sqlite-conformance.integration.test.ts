import { conformance } from './conformance';
import { sqliteBackend } from './sqlite-backend';
import { drivers } from './sqlite-client';

describe.each(drivers)('SqliteQueue on %s', (kind) => conformance(sqliteBackend(kind)));
