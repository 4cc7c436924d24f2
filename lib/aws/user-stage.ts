/** On AWS, a caller who comes through this stage of the gateway has only the rights that SQL grants it. */
export const USER_STAGE = 'users';
