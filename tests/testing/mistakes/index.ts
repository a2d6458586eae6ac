import { acknowledgements } from './acknowledgements';
import { handlers } from './handlers';
import { queues } from './queues';
import { resources } from './resources';
import { sources } from './sources';

export const mistakes = { ...sources, ...handlers, ...resources, ...queues, ...acknowledgements };
