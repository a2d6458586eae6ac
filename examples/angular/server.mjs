// Serves the built app and its API, on loopback only. It keeps what it gets in memory.
import express from 'express';
import { fileURLToPath } from 'node:url';
import { draftApi } from './api/draft.mjs';
import { uploadsApi } from './api/uploads.mjs';
import { received, refuse } from './api/work.mjs';

const root = fileURLToPath(new URL('dist/browser', import.meta.url));
const port = Number(process.env.PORT ?? 4200);

const app = express();
app.use('/api/uploads', uploadsApi);
app.use('/api/draft', draftApi);
app.get('/api/received', (_request, response) => response.json(received));
app.use('/api', (_request, response) => refuse(response, 404, 'The API has no such address.'));
app.use(express.static(root));
app.get(['/uploads', '/editor'], (_request, response) => response.sendFile('index.html', { root }));
// The app's router shows what is wrong, and where to go.
app.use((_request, response) => response.status(404).sendFile('index.html', { root }));

const server = app.listen(port, '127.0.0.1', (error) => {
  if (!error) return console.log(`Open http://127.0.0.1:${server.address().port}`);
  console.error(`Cannot listen on port ${port} (${error.code}). Set PORT to another.`);
  process.exitCode = 1;
});
