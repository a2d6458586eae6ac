import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import { createTypeScriptImportResolver } from 'eslint-import-resolver-typescript';
import { importX } from 'eslint-plugin-import-x';
import tseslint from 'typescript-eslint';

const platforms = ['node', 'angular', 'nest', 'testing', 'otel', 'cli'];
const features = ['operators', 'queue', 'durable'];
const platformGlobals = [
  ...['process', 'Buffer', 'window', 'document', 'console'],
  ...['setTimeout', 'setInterval', 'setImmediate', 'queueMicrotask'],
];

/** Imports point one way: platforms → features → shutdown → engine → support. */
const layer = (folders, above, { isMainEntry }) => ({
  files: folders.map((folder) => `src/${folder}/**`),
  rules: {
    'no-restricted-imports': [
      'error',
      {
        patterns: [
          { regex: '^rxjs/(?!testing$)', message: "Use RxJS's public entry." },
          { regex: '^rx-drain', message: 'Import by relative path inside the package.' },
          ...above.map((folder) => ({
            regex: `^(\\.\\./)+${folder}(/|\\.js$)`,
            message: 'Imports point one way: platforms → features → shutdown → engine → support.',
          })),
          ...(isMainEntry
            ? [
                {
                  regex: '^(?!\\.|(rxjs|tinyqueue)$)',
                  message: 'The main entry imports only rxjs and tinyqueue.',
                },
              ]
            : []),
        ],
      },
    ],
    ...(isMainEntry && {
      'no-restricted-globals': ['error', ...platformGlobals, 'performance', 'Date'],
    }),
  },
});

export default defineConfig(
  { ignores: ['**/dist', '**/.angular', 'coverage', 'reports', '.stryker-tmp'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  {
    rules: {
      'no-undef': 'off',
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_' }],
    },
  },
  { files: ['**/*.{js,cjs}'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
  {
    files: ['src/**/*.ts'],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-deprecated': 'error',
      '@typescript-eslint/no-floating-promises': 'error',
    },
  },
  {
    files: ['src/**/*.ts'],
    plugins: { 'import-x': importX },
    settings: {
      'import-x/extensions': ['.ts'],
      'import-x/resolver-next': [createTypeScriptImportResolver()],
    },
    rules: { 'import-x/no-cycle': ['error', { includeTypes: true, ignoreExternal: true }] },
  },
  layer(['support'], ['index', 'engine', 'policies', 'shutdown', ...features, ...platforms], {
    isMainEntry: true,
  }),
  layer(['engine', 'policies'], ['index', 'shutdown', ...features, ...platforms], {
    isMainEntry: true,
  }),
  layer(['shutdown'], ['index', ...features, ...platforms], { isMainEntry: true }),
  layer(['operators', 'queue'], ['index', 'durable', ...platforms], { isMainEntry: true }),
  layer(['durable'], platforms, { isMainEntry: false }),
  layer(platforms, [], { isMainEntry: false }),
  {
    // The only files of the main entry that touch the platform.
    files: ['src/support/{clock,warning}.ts'],
    rules: { 'no-restricted-globals': 'off' },
  },
);
