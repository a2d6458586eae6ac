import { conformance } from '../../durable/conformance';
import { backend } from './backend';
import { features } from './features';
import { collect } from './registry';

/** The tests that run wholly inside one page, by their titles. */
export const suite = collect(() => {
  describe('conformance', () => conformance(backend));
  describe('features', features);
});
