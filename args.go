package shardmysql

import (
	"database/sql/driver"
	"encoding/json"
	"errors"
	"reflect"
)

// CheckNamedValue takes what go-sql-driver takes: besides database/sql's own
// types, unsigned integers of any size and json.RawMessage, which is text.
func (*conn) CheckNamedValue(arg *driver.NamedValue) (err error) {
	arg.Value, err = convertArg(arg.Value)
	return err
}

func convertArg(arg any) (driver.Value, error) {
	switch v := arg.(type) {
	case int:
		return int64(v), nil
	case uint64, json.RawMessage:
		return arg, nil
	}
	if driver.IsValue(arg) {
		return arg, nil
	}
	value := reflect.ValueOf(arg)
	valuer, isValuer := arg.(driver.Valuer)
	switch isPointer := value.Kind() == reflect.Pointer; {
	case isPointer && value.IsNil():
	case isValuer:
		plain, err := valuer.Value()
		if _, unsigned := plain.(uint64); err != nil || unsigned || driver.IsValue(plain) {
			return plain, err
		}
	case isPointer:
		return convertArg(value.Elem().Interface())
	case value.CanUint() && value.Kind() != reflect.Uintptr:
		return value.Uint(), nil
	}
	return driver.DefaultParameterConverter.ConvertValue(arg)
}

func positional(named []driver.NamedValue) ([]driver.Value, error) {
	args := make([]driver.Value, len(named))
	for i, arg := range named {
		if arg.Name != "" {
			return nil, errors.New("shardmysql: MySQL has no named parameters: use ?")
		}
		args[i] = arg.Value
	}
	return args, nil
}
