package main

import (
	"errors"
	"fmt"
	"io"

	"gorm.io/gorm"
)

// Country is copied to every source.
type Country struct {
	ID   uint
	Code string `gorm:"size:2;uniqueIndex"`
}

// Customer is sharded by its ID.
type Customer struct {
	gorm.Model
	Name      string `gorm:"size:40;index"`
	CountryID uint
	Country   Country
	Orders    []Order
}

// Order is sharded by its customer.
type Order struct {
	gorm.Model
	CustomerID uint `gorm:"not null"`
	Cents      int
}

// A step does some work, and says what came of it.
type step struct {
	name string
	run  func(*gorm.DB) (string, error)
}

// tour runs the application on empty databases.
func tour(db *gorm.DB, out io.Writer) error {
	for _, s := range []step{
		{"migrate", migrate}, {"migrate again", migrate}, {"create", create}, {"preload", preload}, {"save", save},
		{"hand over", handOver}, {"soft delete", softDelete}, {"transactions", transactions}, {"errors", translate},
		{"page", page}, {"batches", batches},
	} {
		outcome, err := s.run(db)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		if _, err := fmt.Fprintf(out, "%s: %s\n", s.name, outcome); err != nil {
			return err
		}
	}
	return nil
}

func migrate(db *gorm.DB) (string, error) {
	if err := db.AutoMigrate(&Country{}, &Customer{}, &Order{}); err != nil {
		return "", err
	}
	tables, err := db.Migrator().GetTables()
	return fmt.Sprint(len(tables), " tables"), err
}

func create(db *gorm.DB) (string, error) {
	countries := []Country{{Code: "CN"}, {Code: "DE"}}
	if err := db.Create(&countries).Error; err != nil {
		return "", err
	}
	customers := make([]Customer, 30)
	for i := range customers {
		customers[i] = Customer{
			Name: fmt.Sprintf("customer %02d", i+1), Country: countries[i%2],
			Orders: []Order{{Cents: 100 * (i + 1)}, {Cents: i + 1}},
		}
	}
	err := db.CreateInBatches(&customers, 20).Error
	last := customers[len(customers)-1]
	return fmt.Sprintf("%s has id %d and orders %d and %d", last.Name, last.ID, last.Orders[0].ID, last.Orders[1].ID), err
}

func describe(db *gorm.DB, id uint) (string, error) {
	var customer Customer
	err := db.Joins("Country").Preload("Orders", func(db *gorm.DB) *gorm.DB { return db.Order("id") }).First(&customer, id).Error
	cents := make([]int, len(customer.Orders))
	for i, order := range customer.Orders {
		cents[i] = order.Cents
	}
	return fmt.Sprintf("%s of %s ordered %v", customer.Name, customer.Country.Code, cents), err
}

func preload(db *gorm.DB) (string, error) { return describe(db, 7) }

func save(db *gorm.DB) (string, error) {
	var customer Customer
	if err := db.Preload("Orders").First(&customer, 7).Error; err != nil {
		return "", err
	}
	customer.Name = "renamed"
	customer.Orders = append(customer.Orders, Order{Cents: 5})
	if err := db.Save(&customer).Error; err != nil {
		return "", err
	}
	return describe(db, 7)
}

// handOver gives two orders to a customer on another shard, in both of GORM's ways.
func handOver(db *gorm.DB) (string, error) {
	var orders []Order
	var heir Customer
	if err := errors.Join(db.Order("id").Find(&orders, "customer_id = ?", 7).Error, db.First(&heir, 8).Error); err != nil {
		return "", err
	}
	orders[1].CustomerID = heir.ID
	if err := errors.Join(db.Model(&heir).Association("Orders").Append(&orders[0]), db.Save(&orders[1]).Error); err != nil {
		return "", err
	}
	return describe(db, 8)
}

func softDelete(db *gorm.DB) (string, error) {
	deleted := db.Where("cents < ?", 10).Delete(&Order{})
	var visible, all int64
	err := errors.Join(deleted.Error, db.Model(&Order{}).Count(&visible).Error, db.Unscoped().Model(&Order{}).Count(&all).Error)
	return fmt.Sprintf("%d deleted, %d of %d left", deleted.RowsAffected, visible, all), err
}

func transactions(db *gorm.DB) (string, error) {
	undone := errors.New("undone")
	rename := func(tx *gorm.DB, name string, ids ...uint) error {
		return tx.Model(&Customer{}).Where("id IN ?", ids).Update("name", name).Error
	}
	err := db.Transaction(func(tx *gorm.DB) error {
		if err := rename(tx, "outer", 1); err != nil {
			return err
		}
		if err := tx.Transaction(func(tx *gorm.DB) error { return errors.Join(rename(tx, "lost", 1, 2, 3), undone) }); !errors.Is(err, undone) {
			return err
		}
		return tx.Transaction(func(tx *gorm.DB) error { return rename(tx, "inner", 2) })
	})
	var names []string
	err = errors.Join(err, db.Model(&Customer{}).Order("id").Limit(3).Pluck("name", &names).Error)
	return fmt.Sprintf("%q", names), err
}

func translate(db *gorm.DB) (string, error) {
	duplicate := db.Create(&Order{Model: gorm.Model{ID: 1}, CustomerID: 2}).Error
	orphan := db.Model(&Order{}).Where("id = ?", 1).Update("customer_id", 998).Error
	return fmt.Sprintf("%v; %v", duplicate, orphan), nil
}

func page(db *gorm.DB) (string, error) {
	var total int64
	var ids []uint
	err := db.Model(&Order{}).Where("cents >= ?", 100).Count(&total).Order("cents DESC").Offset(10).Limit(4).Pluck("id", &ids).Error
	return fmt.Sprintf("%v of %d", ids, total), err
}

func batches(db *gorm.DB) (string, error) {
	var orders []Order
	var count, cents int
	err := db.FindInBatches(&orders, 16, func(tx *gorm.DB, batch int) error {
		for i := range orders {
			orders[i].Cents++
			cents += orders[i].Cents
		}
		count = batch
		return tx.Save(&orders).Error
	}).Error
	return fmt.Sprintf("%d cents in %d batches", cents, count), err
}
